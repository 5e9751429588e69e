/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/help.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <weir.h>

#include "common/config.h"

static const char address_flags[] =
	"  --listen URI          Wait for peers at an address: shm://NAME on this host, or\n"
	"                        rdma://, verbs://, mlx5:// or tcp://HOST:PORT between hosts,\n"
	"                        or proxy://ADDRESS on the device of weir-proxyd.\n"
	"  --once                With --listen: serve one peer, then exit.\n"
	"  --connect URI         Connect to a listener, waiting up to connect_timeout for it.\n";

static const char common_flags[] =
	"  --dev DRIVER,KEY=VAL  Open a device with settings of its own.\n"
	"  -o KEY=VAL[,...]      Set the options below. The last value given holds.\n"
	"  --config FILE         Read options from FILE, not from $WEIR_CONFIG or\n"
	"                        /etc/weir/weir.conf. -o and --dev beat the file.\n"
	"  --show-config         Print every option in effect, as such a file, and exit.\n"
	"  -h, --help            Show this text.\n"
	"  --version             Show the version.\n";

static void
print_flag(const struct app_flag *flag)
{
	static const char *const placeholders[] = {
		[APP_FLAG_SWITCH] = "",	  [APP_FLAG_COUNT] = "N",     [APP_FLAG_BYTES] = "SIZE",
		[APP_FLAG_TIME] = "TIME", [APP_FLAG_CHOICE] = "NAME", [APP_FLAG_TEXT] = "TEXT",
	};
	char letter[8] = "";
	char form[48];

	if (flag->letter != 0)
		snprintf(letter, sizeof(letter), "-%c, ", flag->letter);
	snprintf(form, sizeof(form), "%s--%s %s", letter, flag->name,
		 flag->placeholder ?: placeholders[flag->kind]);
	printf("  %-21s %s\n", form, flag->help);
}

static void
print_options(bool is_daemon)
{
	struct weir_key_info info;
	const char *scope = "";

	for (unsigned int i = 0; weir_option_describe(i, &info) == 0; i++) {
		if (!is_daemon && app_option_is_daemons(&info))
			continue;
		if (strcmp(scope, info.scope) != 0)
			printf("\nOptions (%s):\n", info.scope);
		scope = info.scope;
		printf("  %-21s %s\n", info.name, info.help);
		printf("  %-21s Takes %s; default %s.\n", "", info.allowed,
		       *info.default_value != '\0' ? info.default_value : "none");
	}
}

void
app_print_help(const struct app_usage *usage)
{
	printf("Usage: %s [EAL options --] [options]\n\n%s\n\n", program_invocation_short_name,
	       usage->summary);
	for (unsigned int i = 0; i < usage->flag_count; i++)
		print_flag(&usage->flags[i]);
	printf("\n%s%s\nSizes take K, M and G; times take us, ms and s. The defaults below are the\n"
	       "library's; --show-config has those that this program chooses.\n",
	       usage->is_daemon ? "" : address_flags, common_flags);
	print_options(usage->is_daemon);
}
