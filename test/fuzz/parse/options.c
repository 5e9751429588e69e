/* SPDX-License-Identifier: BSD-3-Clause */
/* Option strings, device specifications, weir.conf and numbers. What is accepted must round-trip.
 */

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_errno.h>

#include "base/error.h"
#include "conf/file.h"
#include "conf/options.h"
#include "parse.h"

static bool
is_accepted(int result)
{
	CHECK(result == 0 || (result == -EINVAL && weir_last_error()[0] != '\0'));
	weir_error_set(0, "%s", "");
	return result == 0;
}

/* The process can load one weir.conf only, so this reads the same way into another place. */
static int
file_read(struct weir_file *file, const void *bytes, size_t size)
{
	int fd = memfd_create("weir.conf", MFD_CLOEXEC);
	const struct weir_driver *driver;
	char path[32];
	int result;

	weir_file_init(file);
	for (unsigned int i = 0; (driver = weir_driver_at(i)) != NULL; i++)
		weir_file_add_section(file, driver->name, &driver->options, WEIR_SCOPE_DEVICE);
	CHECK_EQ(write(fd, bytes, size), size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	result = weir_file_read(file, path, "weir-cat");
	CHECK(result == 0 || strncmp(weir_last_error(), path, strlen(path)) == 0);
	close(fd);
	return result;
}

static void
check_same(const struct weir_option_table *table, const void *conf, const void *again)
{
	for (const struct weir_option *option = table->options;
	     option < table->options + table->count; option++) {
		const void *one = RTE_PTR_ADD(conf, option->offset);
		const void *other = RTE_PTR_ADD(again, option->offset);

		if (option->type == WEIR_OPTION_TEXT ? strcmp(one, other) != 0
						     : memcmp(one, other, sizeof(uint64_t)) != 0)
			FAIL("%s does not come back as it was", option->name);
	}
}

static void
check_file_means(const struct weir_file *file, const struct weir_option_table *table,
		 const void *conf)
{
	void *again = calloc(1, table->conf_size);

	CHECK(again != NULL);
	weir_options_default(table, again);
	weir_file_apply(file, table, again);
	check_same(table, conf, again);
	free(again);
}

static void
check_dump_means(const char *options, const char *spec, const struct weir_option_table *table,
		 const void *conf)
{
	struct weir_file file;
	size_t size;
	char *dump;
	FILE *stream = open_memstream(&dump, &size);

	CHECK(stream != NULL && weir_config_dump(stream, options, &spec, spec != NULL) == 0);
	CHECK(fclose(stream) == 0 && file_read(&file, dump, size) == 0);
	check_file_means(&file, table, conf);
	weir_file_clear(&file);
	free(dump);
}

void
parse_options(const char *text)
{
	struct weir_conf conf;

	if (!is_accepted(weir_conf_init(&conf, text)))
		return;
	check_dump_means(text, NULL, &weir_conf_table, &conf);
}

void
parse_spec(const char *text)
{
	const struct weir_driver *driver;
	void *conf;

	if (!is_accepted(weir_dev_check(text)))
		return;
	driver = weir_driver_for_spec(text);
	CHECK(driver != NULL && (conf = weir_driver_conf(driver, text)) != NULL);
	check_dump_means(NULL, text, &driver->options, conf);
	free(conf);
}

void
parse_file(const char *text __rte_unused)
{
	struct weir_file file;
	struct weir_conf conf;
	char *options;

	if (!is_accepted(file_read(&file, tape.next, tape.left))) {
		CHECK(STAILQ_EMPTY(&file.settings));
		return;
	}
	options = weir_file_options(&file, NULL, NULL);
	if (is_accepted(options == NULL ? -rte_errno : 0)) {
		CHECK(weir_conf_init(&conf, options) == 0);
		check_file_means(&file, &weir_conf_table, &conf);
	}
	free(options);
	weir_file_clear(&file);
}

/* libc gives the second opinion. */
void
parse_number(const char *text)
{
	static const struct {
		const char *suffix;
		long double scale;
	} scales[] = {{"", 1},	 {"K", 0x1p10L}, {"M", 0x1p20L}, {"G", 0x1p30L},
		      {"ns", 1}, {"us", 1e3L},	 {"ms", 1e6L},	 {"s", 1e9L}};

	for (enum weir_unit unit = WEIR_UNIT_COUNT; unit <= WEIR_UNIT_NS; unit++) {
		long double expected = -1;
		long double digits;
		uint64_t value;
		char *suffix;

		if (!is_accepted(weir_parse_number("n", text, unit, 0, UINT64_MAX, &value)))
			continue;
		digits = strtold(text, &suffix);
		for (size_t i = 0; i < RTE_DIM(scales); i++)
			if (strcasecmp(suffix, scales[i].suffix) == 0)
				expected = digits * scales[i].scale;
		CHECK(isdigit((unsigned char)text[0]));
		CHECK(value <= expected * (1 + 1e-15L) && value >= expected * (1 - 1e-15L));
	}
}

void
options_write_seeds(void)
{
	static const char *const numbers[] = {"0", "1.5K", "0.25s", "16G", "18446744073709551615"};
	static const char *const files[] = {
		"\xef\xbb\xbf# comment\r\n[weir-cat]\rname = \"a\\x01\\\"\" ; more\n",
		"[program other]\nname = 'a#b'\n[ channel ]\ngreeting = a #b\n",
		"[channel]\nmemory = 1M\n",
		"window_min = 9\nwindow_max = 8\n",
		"rx_align = 4K\nrx_header = 64\nidle = sleep\nname = a\xc2\xa0\n",
	};
	struct weir_key_info key;

	for (unsigned int i = 0; weir_option_describe(i, &key) == 0; i++) {
		if (weir_driver_for_spec(key.scope) != NULL)
			parse_add_seed(PARSE_SPEC, "%s,%s=%s", key.scope, key.name,
				       key.default_value);
		else
			parse_add_seed(PARSE_OPTIONS, "%s=%s,", key.name, key.default_value);
		parse_add_seed(PARSE_FILE, "[%s]\n%s = %s\n", key.scope, key.name,
			       key.default_value);
	}
	for (size_t i = 0; i < RTE_DIM(numbers); i++)
		parse_add_seed(PARSE_NUMBER, "%s", numbers[i]);
	for (size_t i = 0; i < RTE_DIM(files); i++)
		parse_add_seed(PARSE_FILE, "%s", files[i]);
	parse_add_seed(PARSE_FILE, "#%4095s\n#%s\n", "the longest line", "another");
	parse_add_seed(PARSE_FILE, "#%4096s\n", "too long");
}
