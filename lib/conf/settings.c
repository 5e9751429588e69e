/* SPDX-License-Identifier: BSD-3-Clause */

/* From the settings of a weir.conf to options, and back. */

#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>

#include <weir.h>

#include "base/error.h"
#include "base/text.h"
#include "conf/draft.h"
#include "conf/file.h"
#include "conf/options.h"
#include "conf/syntax.h"

/* The option of "table" that the setting is for, or NULL. */
static const struct weir_option *
setting_option(const struct weir_file *file, const struct weir_setting *setting,
	       const struct weir_option_table *table)
{
	for (unsigned int i = 0; i < file->section_count; i++)
		if (file->sections[i].table == table && (setting->sections & RTE_BIT32(i)))
			return weir_option_find(table, setting->key);
	return NULL;
}

void
weir_file_apply(const struct weir_file *file, const struct weir_option_table *table, void *conf)
{
	const struct weir_setting *setting;

	STAILQ_FOREACH(setting, &file->settings, link) {
		const struct weir_option *option = setting_option(file, setting, table);

		if (option != NULL)
			RTE_VERIFY(weir_option_set(option, setting->value, conf) == 0);
	}
}

static bool
has_word(const char *sentence, const char *word)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyz_";

	for (const char *at = sentence; (at = strpbrk(at, letters)) != NULL;) {
		size_t length = strspn(at, letters);

		if (weir_text_is(at, length, word))
			return true;
		at += length;
	}
	return false;
}

/* Whether the latest error names the setting's key, and "conf" has the setting's value. */
static bool
setting_is_blamed(const struct weir_file *file, const struct weir_setting *setting,
		  const struct weir_conf *conf)
{
	const struct weir_option *option = setting_option(file, setting, &weir_conf_table);
	struct weir_conf with_it = *conf;
	char one[WEIR_TEXT_SIZE];
	char other[WEIR_TEXT_SIZE];

	if (option == NULL || !has_word(weir_last_error(), setting->key))
		return false;
	weir_option_set(option, setting->value, &with_it);
	weir_option_format(option, conf, one);
	weir_option_format(option, &with_it, other);
	return strcmp(one, other) == 0;
}

/* Adds to the latest error, a conflict within "conf", the lines that have a part in it. */
static void
blame_lines(const struct weir_file *file, const struct weir_conf *conf)
{
	const struct weir_setting *setting;
	bool first = true;
	struct weir_draft draft;

	STAILQ_FOREACH(setting, &file->settings, link) {
		if (!setting_is_blamed(file, setting, conf))
			continue;
		if (first && weir_draft_open(&draft) < 0)
			return;
		if (first)
			fprintf(draft.stream, "%s:%u: %s", file->path, setting->line,
				weir_last_error());
		else
			fprintf(draft.stream, "; line %u sets %s", setting->line, setting->key);
		first = false;
	}
	if (!first)
		weir_draft_fail(&draft);
}

static int
check_options(const struct weir_file *file, const char *options)
{
	struct weir_conf conf = {0};

	weir_options_default(&weir_conf_table, &conf);
	if (weir_options_parse(&weir_conf_table, WEIR_SCOPES_LIBRARY, options, &conf) < 0)
		return -rte_errno;
	if (weir_conf_apply(&conf, WEIR_SCOPES_LIBRARY, NULL) == 0)
		return 0;
	blame_lines(file, &conf);
	return -rte_errno;
}

char *
weir_file_options(const struct weir_file *file, const char *defaults, const char *overrides)
{
	const struct weir_setting *setting;
	struct weir_draft draft;
	char *options;

	if (weir_draft_open(&draft) < 0)
		return NULL;
	fprintf(draft.stream, "%s,", defaults ?: "");
	STAILQ_FOREACH(setting, &file->settings, link)
		if (setting_option(file, setting, &weir_conf_table) != NULL)
			fprintf(draft.stream, "%s=%s,", setting->key, setting->value);
	fputs(overrides ?: "", draft.stream);
	options = weir_draft_close(&draft);
	if (options == NULL || check_options(file, options) == 0)
		return options;
	free(options);
	return NULL;
}

void
weir_section_write(const struct weir_section *section, const void *conf, FILE *stream)
{
	char value[WEIR_TEXT_SIZE];

	fprintf(stream, "[%s]\n", section->name);
	for (unsigned int i = 0; i < section->table->count; i++) {
		const struct weir_option *option = &section->table->options[i];

		if (option->scope != section->scope)
			continue;
		weir_option_format(option, conf, value);
		fprintf(stream, "%s = ", option->name);
		weir_syntax_write_text(stream, value);
		putc('\n', stream);
	}
}
