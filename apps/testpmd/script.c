/* SPDX-License-Identifier: BSD-3-Clause */

/* Lines go straight to the parser: librte_cmdline's editor would drop what a keyboard lacks. */

#include "testpmd/script.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "common/output.h"
#include "testpmd/control.h"
#include "testpmd/engine.h"
#include "testpmd/grammar.h"
#include "testpmd/wait.h"

#define LINE_LENGTH_MAX 4095
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct script {
	int fd;
	int error;
	bool at_end;
	size_t length; /* One more than the most, if the line is too long. */
	char line[LINE_LENGTH_MAX + 2];
};

/* False if there is no further line. A strict script is not read on past the limit. */
static bool
read_line(struct script *script, bool strict)
{
	script->length = 0;
	while (!script->at_end && !observe(engine.stopping)) {
		ssize_t got;
		char c;

		if (!wait_once(script->fd, WAIT_FOREVER))
			continue;
		got = read(script->fd, &c, 1);
		if (got < 0 && (errno == EINTR || errno == EAGAIN))
			continue;
		script->error = got < 0 ? errno : 0;
		script->at_end = got <= 0;
		if (script->at_end)
			return got == 0 && script->length > 0;
		if (c == '\n' || (strict && script->length > LINE_LENGTH_MAX))
			return true;
		if (script->length <= LINE_LENGTH_MAX)
			script->line[script->length++] = c;
	}
	return false;
}

static int
run_line(char *line, size_t length)
{
	if (length > LINE_LENGTH_MAX)
		return control_fail(EINVAL, "a line may have %d bytes", LINE_LENGTH_MAX);
	if (length > 0 && line[length - 1] == '\r')
		length--;
	line[length] = '\0';
	for (size_t i = 0; i < length; i++)
		if (iscntrl((unsigned char)line[i]) && line[i] != '\t')
			return control_fail(EINVAL, "byte %zu is the control character 0x%02x",
					    i + 1, line[i]);
	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	return grammar_run(line);
}

bool
script_run(int fd, const char *name, bool strict)
{
	struct script script = {.fd = fd};
	bool good = true;

	for (unsigned int number = 1; (good || !strict) && read_line(&script, strict); number++) {
		if (run_line(script.line, script.length) < 0) {
			app_log("%s:%u: %s", name, number, control_error());
			good = false;
		}
	}
	if (script.error != 0)
		app_log("cannot read %s: %s", name, strerror(script.error));
	return good && script.error == 0;
}
