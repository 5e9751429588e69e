/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/editor.h"

#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include <cmdline_parse.h>
#include <cmdline_rdline.h>
#include <rte_string_fns.h>

#include "common/output.h"
#include "common/signals.h"
#include "dpdk_compat.h"
#include "testpmd/control.h"
#include "testpmd/engine.h"
#include "testpmd/grammar.h"
#include "testpmd/notices.h"
#include "testpmd/wait.h"

#define PROMPT "weir> "
#define ERASE_LINE "\r\033[K"

/* The editor ignores whatever would make a line longer than 512. */
#define TYPED_MAX 511
#define TOO_LONG "a typed line may have " RTE_STR(TYPED_MAX) " characters"
#define NOT_ASCII "only ASCII can be typed"

static struct {
	struct rdline *rdline;
	FILE *screen;
	struct termios saved;
	bool erased;
	const char *flaw; /* Why the line in hand is not what was typed, or NULL. */
	char keys[4096];  /* Read from the terminal, and yet to be taken. */
	size_t key_count;
} editor;

static void
restore_terminal(void)
{
	tcsetattr(STDIN_FILENO, TCSANOW, &editor.saved);
}

/* Ctrl-C is a key at the prompt, and a signal during a command. Ctrl-Z would silence channels. */
static int
set_terminal(bool at_prompt)
{
	struct termios mode = editor.saved;

	mode.c_lflag &= ~(ICANON | ECHO | (at_prompt ? ISIG : 0));
	mode.c_cc[VSUSP] = mode.c_cc[VQUIT] = _POSIX_VDISABLE;
	mode.c_cc[VMIN] = at_prompt ? 1 : 0;
	mode.c_cc[VTIME] = 0;
	return tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

/* False if none came. It waits for one only at the prompt. */
static bool
read_keys(size_t most)
{
	ssize_t count = read(STDIN_FILENO, editor.keys + editor.key_count, most);

	if (count > 0)
		editor.key_count += count;
	return count > 0;
}

static char
next_key(void)
{
	char key = editor.keys[0];

	memmove(editor.keys, editor.keys + 1, --editor.key_count);
	return key;
}

/*
 * A Ctrl-C that is already queued as a key would wait behind the command that it is to end.
 * Only a command that waits looks for one: otherwise it may be there to discard a later line.
 */
static void
take_queued_interrupt(void)
{
	read_keys(sizeof(editor.keys) - editor.key_count);
	if (memchr(editor.keys, CTRL('C'), editor.key_count) != NULL) {
		editor.key_count = 0;
		raise(SIGINT);
	}
}

static void
erase_line(void)
{
	fputs(ERASE_LINE, editor.screen);
	fflush(editor.screen);
	editor.erased = true;
}

static void
begin_line(void)
{
	notices_print(NULL);
	editor.flaw = NULL;
	set_terminal(true);
	wait_before_printing(erase_line);
	rdline_newline(editor.rdline, PROMPT);
}

static int
write_char(struct rdline *rdline __rte_unused, char c)
{
	return fputc(c, editor.screen);
}

static void
run_line(struct rdline *rdline, const char *ended, unsigned int size __rte_unused)
{
	const char *latest = rdline_get_history_item(rdline, 0);
	char line[TYPED_MAX + 2];

	snprintf(line, sizeof(line), "%.*s", (int)strcspn(ended, "\n"), ended);
	wait_before_printing(NULL);
	set_terminal(false);
	fflush(editor.screen);
	if (editor.flaw != NULL) {
		app_log("%s, so this line was not run; --cmdline-file can take it", editor.flaw);
		return;
	}
	if (line[0] != '\0' && (latest == NULL || strcmp(line, latest) != 0))
		rdline_add_history(rdline, line);
	wait_before_waiting(take_queued_interrupt);
	if (grammar_run(line) < 0)
		app_log("%s", control_error());
	wait_before_waiting(NULL);
	fflush(stdout);
}

static int
complete(struct rdline *rdline __rte_unused, const char *line, char *text, unsigned int size,
	 int *state)
{
	const char *space = strrchr(line, ' ');
	bool asks_for_help = *state == -1;

	/* Within an address or an option, '?' is text. */
	if (asks_for_help && space != NULL && strpbrk(space, "=:") != NULL) {
		strlcpy(text, "?", size);
		return CMDLINE_PARSE_COMPLETED_BUFFER;
	}
	return grammar_complete(line, state, text, size);
}

static size_t
line_length(void)
{
	return strcspn(rdline_get_buffer(editor.rdline), "\n");
}

/* False if that ends the input. */
static bool
take_key(char key)
{
	int result;

	if (key == CTRL('C') && line_length() == 0 && editor.flaw == NULL) {
		raise(SIGINT);
		return false;
	}
	if (key == CTRL('C'))
		editor.flaw = NULL;
	else if (key & 0x80)
		editor.flaw = NOT_ASCII;
	result = rdline_char_in(editor.rdline, key);
	if (result == RDLINE_RES_VALIDATED && !observe(engine.stopping))
		begin_line();
	else if (line_length() > TYPED_MAX)
		editor.flaw = TOO_LONG;
	return result != RDLINE_RES_EOF;
}

static void
edit(void)
{
	begin_line();
	while (!observe(engine.stopping)) {
		bool readable;

		fflush(editor.screen);
		readable = editor.key_count == 0 && wait_once(STDIN_FILENO, WAIT_FOREVER);
		if (editor.erased)
			rdline_redisplay(editor.rdline);
		editor.erased = false;
		if (readable && !read_keys(1))
			break;
		if (editor.key_count > 0 && !take_key(next_key()))
			break;
	}
	wait_before_printing(NULL);
}

bool
editor_run(void)
{
	if (tcgetattr(STDIN_FILENO, &editor.saved) < 0) {
		app_log("cannot use the terminal: %s", strerror(errno));
		return false;
	}
	editor.screen = isatty(STDOUT_FILENO) ? stdout : stderr;
	DPDK_STABLE_CALL(editor.rdline = rdline_new(write_char, run_line, complete, NULL));
	app_need(editor.rdline);
	app_signals_before_death(restore_terminal);
	edit();
	restore_terminal();
	app_signals_before_death(NULL);
	erase_line();
	DPDK_STABLE_CALL(rdline_free(editor.rdline));
	return true;
}
