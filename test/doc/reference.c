/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints doc/reference.md from the library's own tables. */

#include <stdio.h>
#include <string.h>

#include <weir.h>

static void
print_section(const char **current, const char *scope, const char *kind, const char *columns)
{
	if (strcmp(*current, scope) != 0)
		printf("\n## %s: %s\n\n%s", kind, scope, columns);
	*current = scope;
}

int
main(void)
{
	static const char *const kinds[] = {[WEIR_KEY_TEXT] = "text",
					    [WEIR_KEY_GAUGE] = "gauge",
					    [WEIR_KEY_COUNTER] = "counter"};
	struct weir_key_info key;
	const char *scope = "";

	puts("# Options and counters\n\n"
	     "`make reference` writes this page from the library's tables.\n\n"
	     "Options are `key=value` pairs between commas, and the last value of a key holds. Sizes\n"
	     "take K, M and G; times take us, ms and s. `weir_poller_create()` and the apps' `-o` take\n"
	     "the options of the poller, and as defaults those of listeners, connections, channels and\n"
	     "streams. Those under `proxyd` are for `weir-proxyd` alone. A driver's options go to\n"
	     "`weir_poller_open_dev()` or `--dev`. All can be set in\n"
	     "[weir.conf](configuration.md). Keys are read with `weir_chan_get()`, `weir_stream_get()`, their\n"
	     "`_u64` forms, `weir_poller_get_u64()` and `weir_dev_get()`, and from outside through\n"
	     "[telemetry](telemetry.md).");
	for (unsigned int i = 0; weir_option_describe(i, &key) == 0; i++) {
		const char *tick = key.default_value[0] != '\0' ? "`" : "";

		print_section(&scope, key.scope, "Options",
			      "| Option | Default | Allowed | Meaning |\n|---|---|---|---|\n");
		printf("| `%s` | %s%s%s | %s | %s |\n", key.name, tick, key.default_value, tick,
		       key.allowed, key.help);
	}
	for (unsigned int i = 0; weir_counter_describe(i, &key) == 0; i++) {
		print_section(&scope, key.scope, "Keys",
			      "| Key | Kind | Meaning |\n|---|---|---|\n");
		printf("| `%s` | %s | %s |\n", key.name, kinds[key.kind], key.help);
	}
	return 0;
}
