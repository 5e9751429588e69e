/* SPDX-License-Identifier: BSD-3-Clause */

/* The other end of rcopy. As its server, this writes to its own file, whatever path is sent. */

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <rte_common.h>

#include "peer.h"

#define ANSWER 0x80
#define PATH_ALIGN 8
#define PATH_BYTES 256
#define COPY_SUFFIX ".copy"

enum command { OPEN = 1, CLOSE = 2, WRITE = 3 };

/* In the host's byte order. */
struct header {
	uint8_t version;
	uint8_t command;
	uint16_t length;
	uint32_t data;
	uint64_t id;
};

/* Not a divisor of any ring's size, so that pieces straddle the ends. */
static uint8_t piece[50000];

static struct header
send_command(enum command command, uint32_t data, const void *body, size_t length)
{
	static uint64_t serial;
	struct header header = {0, command, sizeof(header) + length, data, ++serial};

	link_write(&header, sizeof(header));
	link_write(body, length);
	return header;
}

static struct header
answer_to(struct header header)
{
	return (struct header){0, header.command | ANSWER, sizeof(header), 0, header.id};
}

static void
expect_answer(struct header sent)
{
	struct header expected = answer_to(sent);
	struct header answer;

	link_read(&answer, sizeof(answer));
	if (memcmp(&answer, &expected, sizeof(answer)) != 0)
		errx(1, "command %u got answer %#x with status %u", sent.command, answer.command,
		     answer.data);
}

static void
send_file(FILE *file, const char *name)
{
	char path[PATH_BYTES] = "";
	struct header write;
	struct stat status;
	uint64_t size;

	if (fstat(fileno(file), &status) < 0)
		err(1, "%s", name);
	size = status.st_size;
	if (snprintf(path, sizeof(path), "%s" COPY_SUFFIX, name) >= (int)sizeof(path))
		errx(1, "%s: the name is too long", name);
	expect_answer(send_command(OPEN, status.st_mode, path,
				   RTE_ALIGN_CEIL(strlen(path) + 1, PATH_ALIGN)));
	write = send_command(WRITE, 0, &size, sizeof(size));
	for (size_t length; size != 0; size -= length) {
		length = RTE_MIN(size, sizeof(piece));
		if (fread(piece, 1, length, file) != length)
			errx(1, "cannot read %s", name);
		link_write(piece, length);
	}
	expect_answer(write);
	expect_answer(send_command(CLOSE, 0, NULL, 0));
}

static struct header
expect_command(enum command command, void *body, size_t least, size_t most)
{
	struct header header;

	link_read(&header, sizeof(header));
	if (header.version != 0 || header.command != command ||
	    header.length < sizeof(header) + least || header.length > sizeof(header) + most)
		errx(1, "expected command %u, and got %u of version %u and length %u", command,
		     header.command, header.version, header.length);
	link_read(body, header.length - sizeof(header));
	return header;
}

static void
send_answer(struct header command)
{
	struct header answer = answer_to(command);

	link_write(&answer, sizeof(answer));
}

static void
receive_file(FILE *file, const char *name)
{
	char path[PATH_BYTES + 1] = "";
	struct header write;
	uint64_t size;

	send_answer(expect_command(OPEN, path, PATH_ALIGN, PATH_BYTES));
	warnx("receiving %s", path);
	write = expect_command(WRITE, &size, sizeof(size), sizeof(size));
	for (size_t length; size != 0; size -= length) {
		length = RTE_MIN(size, sizeof(piece));
		link_read(piece, length);
		if (fwrite(piece, 1, length, file) != length)
			err(1, "%s", name);
	}
	send_answer(write);
	send_answer(expect_command(CLOSE, NULL, 0, 0));
}

void
play_rcopy(const struct script *script)
{
	FILE *file = fopen(script->file, script->link.is_client ? "r" : "w");

	if (file == NULL)
		err(1, "%s", script->file);
	link_open();
	(script->link.is_client ? send_file : receive_file)(file, script->file);
	link_close();
	if (fclose(file) != 0)
		err(1, "%s", script->file);
}
