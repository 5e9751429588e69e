/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints config/weir.conf from the library's own tables. */

#include <stdio.h>
#include <string.h>

#include <weir.h>

int
main(void)
{
	struct weir_key_info key;
	const char *scope = "";

	puts("# Weir's options, each at its default. To set one, remove the '#' before it.\n"
	     "# Programs read this from --config FILE, $WEIR_CONFIG or /etc/weir/weir.conf, and\n"
	     "# --show-config prints the result. The command line beats the file, and the file\n"
	     "# beats the defaults, also those that a program has chosen for itself.\n"
	     "# Sizes take K, M and G; times take us, ms and s. See doc/configuration.md.\n"
	     "# `make reference` writes this sample from the library's tables.\n\n"
	     "# Any key may also stand here, before the first section, and then applies everywhere.");
	for (unsigned int i = 0; weir_option_describe(i, &key) == 0; i++) {
		if (strcmp(scope, key.scope) != 0)
			printf("\n[%s]\n", key.scope);
		scope = key.scope;
		printf("\n# %s\n# Takes %s.\n#%s = %s\n", key.help, key.allowed, key.name,
		       key.default_value[0] != '\0' ? key.default_value : "\"\"");
	}
	puts("\n# A program's section takes any key, and beats the sections above for that program.\n"
	     "# For a program of your own, the heading is [program NAME].\n\n"
	     "[weir-blk]\n\n"
	     "[weir-cat]\n\n"
	     "[weir-perf]\n\n"
	     "[weir-proxyd]\n\n"
	     "[weir-testpmd]");
	return 0;
}
