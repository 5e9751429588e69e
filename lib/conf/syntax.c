/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Left to itself, inih splits a long line in two, ends a line at a NUL, joins an indented
 * line to the key before it, takes " ;" between quotes for a comment, cuts a heading at 49
 * bytes, drops what follows its ']' and never reports an empty section. So it is fed checked
 * lines, under settings of our own, and headings are taken from those lines.
 */

#include "conf/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <ini.h>

#include <weir.h>

#include "base/error.h"
#include "base/text.h"

#define LINE_LENGTH_MAX 4096
#define LINES_MAX 65536
#define BLANKS " \t\f\v"
#define COMMENT_MARKS "#;"
#define QUOTES "\"'"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
	FILE *stream;
	const struct weir_syntax_ops *ops;
	void *context;
	unsigned int line;
	int result;
};

/* Debian's inih keeps these in variables, which the rest of the program may rely on. */
struct inih_settings {
	bool use_stack;
	bool allow_inline_comments;
	bool allow_no_value;
	bool stop_on_first_error;
	int max_line;
	char *start_comment_prefixes;
};

#define SWAP(a, b)                                                                                 \
	do {                                                                                       \
		typeof(a) swapped = (a);                                                           \
		(a) = (b);                                                                         \
		(b) = swapped;                                                                     \
	} while (0)

static void
inih_settings_swap(struct inih_settings *settings)
{
	SWAP(settings->use_stack, ini_use_stack);
	SWAP(settings->allow_inline_comments, ini_allow_inline_comments);
	SWAP(settings->allow_no_value, ini_allow_no_value);
	SWAP(settings->stop_on_first_error, ini_stop_on_first_error);
	SWAP(settings->max_line, ini_max_line);
	SWAP(settings->start_comment_prefixes, ini_start_comment_prefixes);
}

static bool
is_blank_or_comment(const char *text)
{
	text += strspn(text, BLANKS);
	return *text == '\0' || strchr(COMMENT_MARKS, *text) != NULL;
}

/* The length of the first "length" bytes of "text", less the blanks that end them. */
static size_t
trimmed_length(const char *text, size_t length)
{
	while (length > 0 && strchr(BLANKS, text[length - 1]) != NULL)
		length--;
	return length;
}

/* A line ends with LF, CRLF, CR or the file. Gives 1, 0 past the last line, or -errno. */
static int
read_line(FILE *stream, char line[LINE_LENGTH_MAX + 1])
{
	size_t length = 0;
	int byte;

	while ((byte = getc(stream)) != EOF && byte != '\n' && byte != '\r') {
		if (byte == '\0')
			return weir_fail(EINVAL, "there is a NUL byte, as in UTF-16; "
						 "save the file as UTF-8 text");
		if (length == LINE_LENGTH_MAX)
			return weir_fail(EINVAL, "the line '%.24s...' is longer than %d bytes",
					 line, LINE_LENGTH_MAX);
		line[length++] = (char)byte;
	}
	line[length] = '\0';
	if (ferror(stream))
		return weir_fail(errno, "cannot be read: %s", strerror(errno));
	if (byte == EOF)
		return length > 0;
	if (byte == '\r' && (byte = getc(stream)) != '\n')
		ungetc(byte, stream);
	return 1;
}

static int
take_heading(const struct reader *reader, const char *line)
{
	const char *start = line + 1 + strspn(line + 1, BLANKS);
	const char *end = strchr(start, ']');
	char name[LINE_LENGTH_MAX];

	if (end == NULL || !is_blank_or_comment(end + 1))
		return weir_fail(EINVAL, "'%.64s' is no heading: put [NAME] on a line of its own",
				 line);
	snprintf(name, sizeof(name), "%.*s", (int)trimmed_length(start, end - start), start);
	return reader->ops->section(reader->context, name);
}

static int
check_line(const struct reader *reader, const char *line)
{
	/* It comes with text copied from a web page, and would not show in an error. */
	if (memmem(line, strcspn(line, COMMENT_MARKS QUOTES), NO_BREAK_SPACE,
		   strlen(NO_BREAK_SPACE)))
		return weir_fail(EINVAL,
				 "'%.64s' has a no-break space: "
				 "use a plain one, or put the value in quotes",
				 line);
	return *line == '[' ? take_heading(reader, line) : 0;
}

/* As fgets(), but with nothing before the line's first word. */
static char *
feed_line(char *buffer, int size, void *context)
{
	struct reader *reader = context;
	char line[LINE_LENGTH_MAX + 1];
	const char *start = line;

	if (++reader->line > LINES_MAX && getc(reader->stream) != EOF)
		reader->result = weir_fail(EINVAL, "a file has at most %d lines", LINES_MAX);
	else
		reader->result = read_line(reader->stream, line);
	if (reader->result <= 0)
		return NULL;
	/* On any line, since files get joined. */
	if (strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		start += strlen(BYTE_ORDER_MARK);
	start += strspn(start, BLANKS);
	reader->result = check_line(reader, start);
	RTE_VERIFY(snprintf(buffer, size, "%s\n", start) < size);
	return reader->result < 0 ? NULL : buffer;
}

static int
take_key(void *context, const char *section __rte_unused, const char *name, const char *rest)
{
	struct reader *reader = context;

	reader->result = reader->ops->key(reader->context, name, rest, reader->line);
	return reader->result == 0;
}

int
weir_syntax_read(FILE *stream, const char *path, const struct weir_syntax_ops *ops, void *context)
{
	static char comment_marks[] = COMMENT_MARKS;
	struct reader reader = {.stream = stream, .ops = ops, .context = context};
	struct inih_settings settings = {
		.use_stack = true,
		.allow_no_value = true,
		.stop_on_first_error = true,
		.max_line = LINE_LENGTH_MAX + sizeof("\r\n"),
		.start_comment_prefixes = comment_marks,
	};
	int refused;

	inih_settings_swap(&settings);
	refused = ini_parse_stream(feed_line, &reader, take_key, &reader);
	inih_settings_swap(&settings);
	if (reader.result == 0 && refused != 0)
		reader.result = weir_fail(EINVAL, "a line is KEY = VALUE, [SECTION] or a comment");
	if (reader.result < 0)
		return weir_fail(-reader.result, "%s:%u: %s", path, reader.line, weir_last_error());
	return 0;
}

/* Gives the byte that follows a backslash and moves past it, or gives 0. */
static char
take_escape(const char **at)
{
	const char *text = *at;

	if (*text == '"' || *text == '\\')
		return *(*at)++;
	if (*text != 'x' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
		return '\0';
	*at += strlen("xHH");
	return (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
}

static int
take_quoted(const char *key, const char *rest, char *value)
{
	const char *at = rest + 1;

	while (*at != *rest) {
		char byte = *at++;

		if (byte == '\0')
			return weir_fail(EINVAL, "the value of %s lacks its closing %c", key,
					 *rest);
		if (byte == '\\' && *rest == '"' && (byte = take_escape(&at)) == '\0')
			return weir_fail(EINVAL,
					 "the value of %s has a bad escape: between double quotes "
					 "they are \\\\, \\\" and \\x01 to \\xff",
					 key);
		*value++ = byte;
	}
	if (!is_blank_or_comment(at + 1))
		return weir_fail(EINVAL,
				 "the value of %s has '%.64s' after its closing quote, "
				 "where only a comment is allowed",
				 key, at + 1);
	return 0;
}

/* In "a#b" and in "#b", the mark could be meant either way. */
static bool
mark_is_ambiguous(const char *rest, const char *mark)
{
	if (mark > rest)
		return strchr(BLANKS, mark[-1]) == NULL;
	return !is_blank_or_comment(mark + 1) && strchr(BLANKS, mark[1]) == NULL;
}

static int
take_bare(const char *key, const char *rest, bool is_text, char *value)
{
	const char *end = rest + strcspn(rest, COMMENT_MARKS);

	if (is_text && *end != '\0' && mark_is_ambiguous(rest, end))
		return weir_fail(EINVAL,
				 "in %s = %.64s, the '%c' could be text or start a comment: "
				 "put the value in quotes, or blanks around the '%c'",
				 key, rest, *end, *end);
	memcpy(value, rest, trimmed_length(rest, end - rest));
	return 0;
}

char *
weir_syntax_value(const char *key, const char *rest, bool is_text)
{
	char *value = calloc(1, strlen(rest) + 1);
	bool quoted = *rest == '"' || *rest == '\'';

	if (value == NULL)
		return weir_fail_no_memory();
	if ((quoted ? take_quoted(key, rest, value) : take_bare(key, rest, is_text, value)) == 0)
		return value;
	free(value);
	return NULL;
}

void
weir_syntax_write_text(FILE *stream, const char *text)
{
	char shown[LINE_LENGTH_MAX];
	bool printable;

	weir_text_copy(shown, sizeof(shown), text, strlen(text));
	printable = strcmp(shown, text) == 0;
	if (printable && *text != '\0' && strpbrk(text, COMMENT_MARKS QUOTES) == NULL &&
	    strstr(text, NO_BREAK_SPACE) == NULL) {
		fputs(text, stream);
		return;
	}
	putc('"', stream);
	for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
		if (!printable && (*at < ' ' || *at > '~'))
			fprintf(stream, "\\x%02x", *at);
		else
			fprintf(stream, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	}
	putc('"', stream);
}
