/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes librte_cmdline's parsing and completion out of a table of commands. */

#ifndef TESTPMD_GRAMMAR_H
#define TESTPMD_GRAMMAR_H

struct command {
	/*
	 * Words, between single spaces. Each is one or more choices, between '|'. A
	 * choice in capitals stands for any text. Words in brackets may be left off the end.
	 */
	const char *form;
	/* Gets the words as typed, and then NULL. Gives 0, or the result of control_fail(). */
	int (*run)(char **words);
	const char *help;
};

/* @table ends with a NULL form. */
void grammar_open(const struct command *table);
void grammar_close(void);

/* Runs @line, which has no newline. Gives 0, or the result of control_fail(). */
int grammar_run(const char *line);

/* As cmdline_complete(). */
int grammar_complete(const char *line, int *state, char *text, unsigned int size);

#endif /* TESTPMD_GRAMMAR_H */
