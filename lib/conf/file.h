/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_FILE_H
#define WEIR_FILE_H

/* What a weir.conf says: its sections and keys, checked against the option tables. */

#include <stdio.h>
#include <sys/queue.h>

#include "conf/parse.h"

#define WEIR_SECTIONS_MAX 32

/* The options of one table that have one scope. */
struct weir_section {
	const char *name;
	const struct weir_option_table *table;
	unsigned int scope;
};

struct weir_setting {
	STAILQ_ENTRY(weir_setting) link;
	const char *key;   /* As the tables spell it. */
	char *value;	   /* Valid in each of its sections. */
	char *program;	   /* The only one that it is for, or NULL. */
	uint32_t sections; /* A bit for each that it applies to. */
	unsigned int line;
};

struct weir_file {
	char *path;
	struct weir_section sections[WEIR_SECTIONS_MAX];
	unsigned int section_count;
	STAILQ_HEAD(, weir_setting) settings; /* A later one beats an earlier one. */
};

/* file.c */

/* An empty file, which knows the sections of the library's own options. */
void weir_file_init(struct weir_file *file);

void weir_file_add_section(struct weir_file *file, const char *name,
			   const struct weir_option_table *table, unsigned int scope);

/* Checks all of the file, and keeps what holds for "program". A failure keeps nothing. */
int weir_file_read(struct weir_file *file, const char *path, const char *program);

/* Forgets what was read. */
void weir_file_clear(struct weir_file *file);

/* settings.c */

/* Sets in "conf", the struct that "table" describes, what the file says of it. */
void weir_file_apply(const struct weir_file *file, const struct weir_option_table *table,
		     void *conf);

/* The library's options from all three, for the caller to free; or NULL. Either may be NULL. */
char *weir_file_options(const struct weir_file *file, const char *defaults, const char *overrides);

/* Writes a section with the values in "conf". */
void weir_section_write(const struct weir_section *section, const void *conf, FILE *stream);

#endif /* WEIR_FILE_H */
