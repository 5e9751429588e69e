/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The tokens are our own. The library's strings have a length limit and end at any '#',
 * and its numbers take no units and cannot say what was wrong.
 */

#include "testpmd/grammar.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmdline.h>
#include <rte_debug.h>
#include <rte_string_fns.h>

#include "common/output.h"
#include "testpmd/control.h"

#define WORDS_MAX 5
#define BLANKS " \t"
#define WORD_ENDS BLANKS "\n"

struct span {
	const char *text;
	int length;
};

struct token {
	cmdline_parse_token_hdr_t header;
	struct span choices;
	struct rule *rule;
};

struct rule {
	const struct command *command;
	struct token tokens[WORDS_MAX];
	unsigned int matched; /* Words of the latest line. */
};

static struct {
	struct rule *rules;
	unsigned int rule_count;
	cmdline_parse_ctx_t *instructions;
	unsigned int instruction_count;
	struct cmdline *parser;
	int result;
} grammar;

/* Steps through @token's choices, from a zeroed @choice. */
static bool
next_choice(const struct token *token, struct span *choice)
{
	const char *start =
		choice->text == NULL ? token->choices.text : choice->text + choice->length + 1;

	if (start >= token->choices.text + token->choices.length)
		return false;
	*choice = (struct span){start, strcspn(start, "|] ")};
	return true;
}

static bool
is_keyword(struct span choice)
{
	return !isupper((unsigned char)choice.text[0]);
}

static int
token_parse(cmdline_parse_token_hdr_t *header, const char *text, void *result,
	    unsigned int size __rte_unused)
{
	struct token *token = container_of(header, struct token, header);
	struct span word = {text, strcspn(text, WORD_ENDS)};

	for (struct span choice = {0}; next_choice(token, &choice);) {
		if (is_keyword(choice) &&
		    (choice.length != word.length || memcmp(choice.text, text, word.length) != 0))
			continue;
		token->rule->matched = token - token->rule->tokens + 1;
		if (result != NULL)
			*(struct span *)result = word;
		return word.length;
	}
	return -1;
}

static int
token_count_keywords(cmdline_parse_token_hdr_t *header)
{
	int count = 0;

	for (struct span choice = {0};
	     next_choice(container_of(header, struct token, header), &choice);)
		count += is_keyword(choice);
	return count;
}

static int
token_get_keyword(cmdline_parse_token_hdr_t *header, int index, char *text, unsigned int size)
{
	for (struct span choice = {0};
	     next_choice(container_of(header, struct token, header), &choice);) {
		if (is_keyword(choice) && index-- == 0) {
			snprintf(text, size, "%.*s", choice.length, choice.text);
			return 0;
		}
	}
	return -1;
}

static int
token_get_help(cmdline_parse_token_hdr_t *header, char *text, unsigned int size)
{
	snprintf(text, size, "%s", container_of(header, struct token, header)->rule->command->form);
	return 0;
}

static struct cmdline_token_ops token_ops = {token_parse, token_count_keywords, token_get_keyword,
					     token_get_help};

/* The library zeroes the result, so a span of NULL follows the last word. */
static void
dispatch(void *result, struct cmdline *parser __rte_unused, void *data)
{
	const struct span *spans = result;
	const struct rule *rule = data;
	char *words[WORDS_MAX + 1] = {NULL};

	for (unsigned int i = 0; i < WORDS_MAX && spans[i].text != NULL; i++)
		words[i] = app_need(strndup(spans[i].text, spans[i].length));
	grammar.result = rule->command->run(words);
	for (unsigned int i = 0; i < WORDS_MAX; i++)
		free(words[i]);
}

static void
add_instruction(struct rule *rule, unsigned int words)
{
	cmdline_parse_inst_t *instruction = app_need(calloc(
		1, sizeof(*instruction) + (words + 1) * sizeof(cmdline_parse_token_hdr_t *)));

	instruction->f = dispatch;
	instruction->data = rule;
	instruction->help_str = rule->command->help;
	for (unsigned int i = 0; i < words; i++)
		instruction->tokens[i] = &rule->tokens[i].header;
	grammar.instructions[grammar.instruction_count++] = instruction;
}

/* The library has no optional tokens, so each length that a command may have is an instruction. */
static void
add_rule(struct rule *rule, const struct command *command)
{
	const char *form = command->form;
	unsigned int count = 0;

	rule->command = command;
	for (; *form != '\0'; count++) {
		RTE_VERIFY(count < WORDS_MAX);
		if (*form == '[') {
			add_instruction(rule, count);
			form++;
		}
		rule->tokens[count] = (struct token){
			.header = {&token_ops, count * sizeof(struct span)},
			.choices = {form, strcspn(form, "] ")},
			.rule = rule,
		};
		form += rule->tokens[count].choices.length;
		form += strspn(form, "] ");
	}
	add_instruction(rule, count);
}

void
grammar_open(const struct command *table)
{
	do
		grammar.rule_count++;
	while (table[grammar.rule_count].form != NULL);
	grammar.rules = app_need(calloc(grammar.rule_count, sizeof(struct rule)));
	grammar.instructions = app_need(
		calloc(grammar.rule_count * WORDS_MAX + 1, sizeof(cmdline_parse_inst_t *)));
	for (unsigned int i = 0; i < grammar.rule_count; i++)
		add_rule(&grammar.rules[i], &table[i]);
	grammar.parser = app_need(cmdline_new(grammar.instructions, "", -1, -1));
}

void
grammar_close(void)
{
	cmdline_free(grammar.parser);
	for (unsigned int i = 0; i < grammar.instruction_count; i++)
		free(grammar.instructions[i]);
	free(grammar.instructions);
	free(grammar.rules);
}

/* Names the forms that came closest to @line. */
static int
explain(const char *line)
{
	unsigned int most = 0;
	char forms[512] = "";

	line += strspn(line, BLANKS);
	for (unsigned int i = 0; i < grammar.rule_count; i++)
		most = RTE_MAX(most, grammar.rules[i].matched);
	if (most == 0)
		return control_fail(EINVAL, "unknown command '%.*s'; 'help' lists them",
				    (int)strcspn(line, BLANKS), line);
	for (unsigned int i = 0; i < grammar.rule_count; i++) {
		if (grammar.rules[i].matched < most)
			continue;
		strlcat(forms, forms[0] != '\0' ? "', '" : "'", sizeof(forms));
		strlcat(forms, grammar.rules[i].command->form, sizeof(forms));
	}
	return control_fail(EINVAL, "'%s' does not fit %s'", line, forms);
}

int
grammar_run(const char *line)
{
	char *ended = app_need(malloc(strlen(line) + sizeof("\n")));
	int parsed;

	sprintf(ended, "%s\n", line);
	for (unsigned int i = 0; i < grammar.rule_count; i++)
		grammar.rules[i].matched = 0;
	grammar.result = 0;
	parsed = cmdline_parse(grammar.parser, ended);
	free(ended);
	return parsed < 0 ? explain(line) : grammar.result;
}

/* The instructions of one command are neighbours, and their choices are listed once. */
int
grammar_complete(const char *line, int *state, char *text, unsigned int size)
{
	static char previous[256];
	int result;

	if (*state <= 0)
		previous[0] = '\0';
	do
		result = cmdline_complete(grammar.parser, line, state, text, size);
	while (result == CMDLINE_PARSE_COMPLETE_AGAIN && strcmp(text, previous) == 0);
	if (result == CMDLINE_PARSE_COMPLETE_AGAIN)
		strlcpy(previous, text, sizeof(previous));
	return result;
}
