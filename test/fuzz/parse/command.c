/* SPDX-License-Identifier: BSD-3-Clause */
/* weir-testpmd's grammar, on a table that has each kind of form and commands that do nothing. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "parse.h"
#include "testpmd/grammar.h"

#define COMPLETIONS_MAX 16

static const char *line;
static unsigned int runs;

/* They are the line's own, in order and whole. */
static int
check_words(char **words)
{
	const char *at = line;

	for (; *words != NULL; words++) {
		at += strspn(at, " \t");
		CHECK(**words != '\0' && strcspn(at, " \t") == strlen(*words));
		CHECK(strncmp(at, *words, strlen(*words)) == 0);
		at += strlen(*words);
	}
	runs++;
	return 0;
}

static int
check_choice(char **words)
{
	CHECK(strcmp(words[2], "io") == 0 || strcmp(words[2], "echo") == 0);
	return check_words(words);
}

static const struct command table[] = {
	{"start", check_words, ""},
	{"set fwd io|echo", check_choice, ""},
	{"set burst N", check_words, ""},
	{"connect URI [COUNT] [OPTIONS]", check_words, ""},
	{"show lcore stats [ID|all]", check_words, ""},
	{NULL, NULL, NULL},
};

void
commands_open(void)
{
	grammar_open(table);
}

void
parse_command(const char *text)
{
	char *first = strndup(text, strcspn(text, "\n"));
	char completion[64];
	int state = -1;
	int result;

	CHECK(first != NULL);
	line = first;
	runs = 0;
	result = grammar_run(line);
	CHECK(result == 0 ? runs <= 1 : result == -EINVAL && runs == 0);
	for (int left = COMPLETIONS_MAX;
	     grammar_complete(line, &state, completion, sizeof(completion)) == 1; left--)
		CHECK(left > 0);
	free(first);
}

void
commands_write_seeds(void)
{
	static const char *const lines[] = {"start",
					    "set fwd echo",
					    "set burst 8 # why",
					    "se",
					    "connect shm://x 2 name=a",
					    "show lcore stats all"};

	for (size_t i = 0; i < RTE_DIM(lines); i++)
		parse_add_seed(PARSE_COMMAND, "%s", lines[i]);
}
