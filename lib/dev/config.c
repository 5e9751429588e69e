/* SPDX-License-Identifier: BSD-3-Clause */

/* The process's options and its weir.conf. They are here because each driver adds its own. */

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <weir.h>

#include "base/error.h"
#include "conf/file.h"
#include "conf/options.h"
#include "conf/syntax.h"
#include "dev/dev.h"

#define DEFAULT_PATH "/etc/weir/weir.conf"

/* Written only while no other thread uses Weir. All zeros is an empty file. */
static struct weir_file file;

static void
file_init(struct weir_file *empty)
{
	const struct weir_driver *driver;

	weir_file_init(empty);
	for (unsigned int i = 0; (driver = weir_driver_at(i)) != NULL; i++)
		weir_file_add_section(empty, driver->name, &driver->options, WEIR_SCOPE_DEVICE);
}

/* A default file that is there but cannot be read, as a dangling link, counts as found. */
static const char *
find_file(void)
{
	const char *named = secure_getenv("WEIR_CONFIG");
	struct stat status;

	if (named != NULL && *named != '\0')
		return named;
	return lstat(DEFAULT_PATH, &status) < 0 && errno == ENOENT ? NULL : DEFAULT_PATH;
}

int
weir_config_load(const char *path, const char *program)
{
	if (file.path != NULL)
		return weir_fail(EALREADY, "this process has loaded %s already", file.path);
	file_init(&file);
	if (path == NULL)
		path = find_file();
	if (path == NULL)
		return 0;
	return weir_file_read(&file, path, program ?: program_invocation_short_name);
}

const char *
weir_config_path(void)
{
	return file.path;
}

char *
weir_config_options(const char *defaults, const char *overrides)
{
	return weir_file_options(&file, defaults, overrides);
}

void
weir_driver_apply_file(const struct weir_driver *driver, void *conf)
{
	weir_file_apply(&file, &driver->options, conf);
}

/* A section holds the settings of one device, so those of several become comments. */
static int
write_driver(FILE *stream, const struct weir_section *section, const char *const *specs,
	     unsigned int count)
{
	const struct weir_driver *driver = weir_driver_for_spec(section->name);
	const char *spec = driver->name;
	unsigned int found = 0;
	void *conf;

	for (unsigned int i = 0; i < count; i++)
		if (weir_driver_for_spec(specs[i]) == driver)
			spec = found++ == 0 ? specs[i] : driver->name;
	conf = weir_driver_conf(driver, spec);
	if (conf == NULL)
		return -rte_errno;
	weir_section_write(section, conf, stream);
	free(conf);
	for (unsigned int i = 0; i < count && found > 1; i++) {
		if (weir_driver_for_spec(specs[i]) == driver) {
			fputs("# One device has settings of its own: ", stream);
			weir_syntax_write_text(stream, specs[i]);
			putc('\n', stream);
		}
	}
	return 0;
}

int
weir_config_dump(FILE *stream, const char *options, const char *const *specs, unsigned int count)
{
	struct weir_file layout;
	struct weir_conf conf;
	int result = weir_conf_init(&conf, options);

	for (unsigned int i = 0; i < count && result == 0; i++)
		result = weir_dev_check(specs[i]);
	file_init(&layout);
	for (unsigned int i = 0; i < layout.section_count && result == 0; i++) {
		const struct weir_section *section = &layout.sections[i];

		if (i > 0)
			putc('\n', stream);
		if (section->scope == WEIR_SCOPE_DEVICE)
			result = write_driver(stream, section, specs, count);
		else
			weir_section_write(section, &conf, stream);
	}
	return result;
}

/* The drivers' own options follow the library's. */
int
weir_option_describe(unsigned int index, struct weir_key_info *info)
{
	const struct weir_option_table *table = &weir_conf_table;
	const struct weir_driver *driver = NULL;
	const struct weir_option *option;
	unsigned int at = index;

	for (unsigned int next = 0; at >= table->count; table = &driver->options) {
		at -= table->count;
		driver = weir_driver_at(next++);
		if (driver == NULL)
			return weir_fail(ENOENT, "there is no option at index %u", index);
	}
	option = &table->options[at];
	*info = (struct weir_key_info){
		.name = option->name,
		.scope = driver != NULL ? driver->name : weir_scope_name(option->scope),
		.help = option->help,
		.default_value = option->fallback,
	};
	weir_option_allowed(option, info->allowed, sizeof(info->allowed));
	return 0;
}
