/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading a weir.conf into its settings. */

#include "conf/file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include <rte_bitops.h>

#include <weir.h>

#include "base/error.h"
#include "conf/draft.h"
#include "conf/options.h"
#include "conf/syntax.h"

#define ALL_SECTIONS UINT32_MAX
#define PROGRAM_WORD "program"

/* Their sections need no PROGRAM_WORD, and so a misspelt one is caught. */
static const char *const own_programs[] = {"weir-blk", "weir-cat", "weir-perf", "weir-proxyd",
					   "weir-testpmd"};

/* What the latest heading has opened. */
struct place {
	struct weir_file *file;
	uint32_t sections;
	char *program;
};

/* The option, if section number "index" is among "sections" and has it. */
static const struct weir_option *
section_option(const struct weir_file *file, uint32_t sections, unsigned int index, const char *key)
{
	const struct weir_section *section = &file->sections[index];
	const struct weir_option *option = weir_option_find(section->table, key);

	if (option == NULL || option->scope != section->scope || !(sections & RTE_BIT32(index)))
		return NULL;
	return option;
}

static uint32_t
sections_with_key(const struct weir_file *file, const char *key)
{
	uint32_t found = 0;

	for (unsigned int i = 0; i < file->section_count; i++)
		if (section_option(file, ALL_SECTIONS, i, key) != NULL)
			found |= RTE_BIT32(i);
	return found;
}

static int
fail_unknown_section(const struct weir_file *file, const char *name)
{
	struct weir_draft draft;

	if (weir_draft_open(&draft) < 0)
		return -ENOMEM;
	fprintf(draft.stream, "unknown section [%.64s]; the sections are ", name);
	for (unsigned int i = 0; i < file->section_count; i++)
		fprintf(draft.stream, "[%s], ", file->sections[i].name);
	for (unsigned int i = 0; i < RTE_DIM(own_programs); i++)
		fprintf(draft.stream, "[%s], ", own_programs[i]);
	fputs("and [" PROGRAM_WORD " NAME] for another program", draft.stream);
	return weir_draft_fail(&draft);
}

static int
fail_unknown_key(const struct place *place, const char *key)
{
	const struct weir_file *file = place->file;
	uint32_t homes = sections_with_key(file, key);
	struct weir_draft draft;

	if (weir_draft_open(&draft) < 0)
		return -ENOMEM;
	if (homes != 0)
		fprintf(draft.stream, "'%s' belongs in [%s], or before any section", key,
			file->sections[rte_bsf32(homes)].name);
	else
		fprintf(draft.stream, "unknown key '%.64s'", key);
	for (unsigned int i = 0; i < file->section_count; i++) {
		const struct weir_section *section = &file->sections[i];

		if (place->sections & RTE_BIT32(i)) {
			fprintf(draft.stream, "; [%s] has ", section->name);
			weir_options_list(section->table, section->scope, draft.stream);
		}
	}
	return weir_draft_fail(&draft);
}

/* The program that a heading is for, or NULL. */
static const char *
heading_program(const char *name)
{
	size_t length = strlen(PROGRAM_WORD);

	for (unsigned int i = 0; i < RTE_DIM(own_programs); i++)
		if (strcasecmp(name, own_programs[i]) == 0)
			return name;
	if (strncasecmp(name, PROGRAM_WORD, length) != 0 || !isblank((unsigned char)name[length]))
		return NULL;
	name += length + strspn(name + length, " \t");
	return strpbrk(name, "\"'/") == NULL ? name : NULL;
}

static int
enter_section(void *context, const char *name)
{
	struct place *place = context;
	const struct weir_file *file = place->file;
	const char *program = heading_program(name);

	free(place->program);
	place->program = NULL;
	if (program != NULL) {
		place->sections = ALL_SECTIONS;
		place->program = strdup(program);
		return place->program == NULL ? weir_fail(ENOMEM, "out of memory") : 0;
	}
	for (unsigned int i = 0; i < file->section_count; i++) {
		if (strcasecmp(name, file->sections[i].name) == 0) {
			place->sections = RTE_BIT32(i);
			return 0;
		}
	}
	return fail_unknown_section(file, name);
}

static void
setting_free(struct weir_setting *setting)
{
	free(setting->value);
	free(setting->program);
	free(setting);
}

/* Two settings with the same reach are a repeat. One that reaches less far is an exception. */
static int
setting_check_new(const struct weir_file *file, const struct weir_setting *setting)
{
	const struct weir_setting *other;

	STAILQ_FOREACH(other, &file->settings, link)
		if (other->sections == setting->sections && strcmp(other->key, setting->key) == 0 &&
		    strcasecmp(other->program ?: "", setting->program ?: "") == 0)
			return weir_fail(EINVAL,
					 "%s is repeated: line %u sets it already, "
					 "and a key is allowed once",
					 setting->key, other->line);
	return 0;
}

static int
setting_check_value(const struct weir_file *file, const struct weir_setting *setting)
{
	for (unsigned int i = 0; i < file->section_count; i++) {
		const struct weir_option *option =
			section_option(file, setting->sections, i, setting->key);

		if (option != NULL && weir_option_check(option, setting->value) < 0)
			return -EINVAL;
	}
	return 0;
}

static int
setting_fill(struct weir_setting *setting, const struct place *place, const char *key,
	     const char *rest)
{
	const struct weir_file *file = place->file;
	const struct weir_option *option;

	setting->sections = sections_with_key(file, key) & place->sections;
	if (setting->sections == 0)
		return fail_unknown_key(place, key);
	option = weir_option_find(file->sections[rte_bsf32(setting->sections)].table, key);
	setting->key = option->name;
	if (rest == NULL)
		return weir_option_check(option, NULL);
	if (place->program != NULL && (setting->program = strdup(place->program)) == NULL)
		return weir_fail(ENOMEM, "out of memory");
	setting->value = weir_syntax_value(option->name, rest, option->type == WEIR_OPTION_TEXT);
	if (setting->value == NULL)
		return -rte_errno;
	return setting_check_value(file, setting) ?: setting_check_new(file, setting);
}

static int
add_setting(void *context, const char *key, const char *rest, unsigned int line)
{
	struct place *place = context;
	struct weir_setting *setting = calloc(1, sizeof(*setting));
	int result;

	if (setting == NULL)
		return weir_fail(ENOMEM, "out of memory");
	setting->line = line;
	result = setting_fill(setting, place, key, rest);
	if (result == 0)
		STAILQ_INSERT_TAIL(&place->file->settings, setting, link);
	else
		setting_free(setting);
	return result;
}

/* Puts the program's own settings last, and drops those of other programs. */
static void
choose_settings(struct weir_file *file, const char *program)
{
	typeof(file->settings) all = STAILQ_HEAD_INITIALIZER(all);
	typeof(file->settings) own = STAILQ_HEAD_INITIALIZER(own);
	struct weir_setting *setting;

	STAILQ_CONCAT(&all, &file->settings);
	while ((setting = STAILQ_FIRST(&all)) != NULL) {
		STAILQ_REMOVE_HEAD(&all, link);
		if (setting->program == NULL)
			STAILQ_INSERT_TAIL(&file->settings, setting, link);
		else if (strcasecmp(setting->program, program) == 0)
			STAILQ_INSERT_TAIL(&own, setting, link);
		else
			setting_free(setting);
	}
	STAILQ_CONCAT(&file->settings, &own);
}

static FILE *
open_file(const char *path)
{
	FILE *stream = fopen(path, "re");
	int error = errno;
	struct stat status;

	if (stream != NULL) {
		if (fstat(fileno(stream), &status) < 0 || !S_ISDIR(status.st_mode))
			return stream;
		fclose(stream);
		error = EISDIR;
	}
	weir_fail(error, "cannot read the configuration file '%s': %s", path, strerror(error));
	return NULL;
}

int
weir_file_read(struct weir_file *file, const char *path, const char *program)
{
	static const struct weir_syntax_ops ops = {enter_section, add_setting};
	struct place place = {.file = file, .sections = ALL_SECTIONS};
	FILE *stream = open_file(path);
	int result;

	if (stream == NULL)
		return -rte_errno;
	file->path = strdup(path);
	result = file->path == NULL ? weir_fail(ENOMEM, "out of memory")
				    : weir_syntax_read(stream, path, &ops, &place);
	fclose(stream);
	free(place.program);
	if (result == 0)
		choose_settings(file, program);
	else
		weir_file_clear(file);
	return result;
}

void
weir_file_init(struct weir_file *file)
{
	memset(file, 0, sizeof(*file));
	STAILQ_INIT(&file->settings);
	for (unsigned int scope = WEIR_SCOPE_POLLER; scope & WEIR_SCOPES_LIBRARY; scope <<= 1)
		weir_file_add_section(file, weir_scope_name(scope), &weir_conf_table, scope);
}

void
weir_file_add_section(struct weir_file *file, const char *name,
		      const struct weir_option_table *table, unsigned int scope)
{
	RTE_VERIFY(file->section_count < WEIR_SECTIONS_MAX);
	file->sections[file->section_count++] = (struct weir_section){name, table, scope};
}

void
weir_file_clear(struct weir_file *file)
{
	struct weir_setting *setting;

	while ((setting = STAILQ_FIRST(&file->settings)) != NULL) {
		STAILQ_REMOVE_HEAD(&file->settings, link);
		setting_free(setting);
	}
	free(file->path);
	file->path = NULL;
}
