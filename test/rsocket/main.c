/* SPDX-License-Identifier: BSD-3-Clause */

/* Plays the other end of rdma-core's rsocket examples, on Weir's public API. */

#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

#define USAGE                                                                                          \
	"usage: rsocket PROGRAM (--listen | --connect) URI [-o OPTIONS] [--dev SPEC]\n"                \
	"  rstream    [-I ROUNDS -C COUNT -S SIZE [--half-close] | --turns-only] [--spoil POSITION]\n" \
	"  riostream  [-I ROUNDS -C COUNT -S SIZE | --turns-only] [--spoil POSITION]\n"                \
	"  rcopy      --file FILE, which a client sends as FILE.copy and a server writes"

static const struct option long_options[] = {
	{"listen", required_argument, NULL, 'l'}, {"connect", required_argument, NULL, 'c'},
	{"dev", required_argument, NULL, 'd'},	  {"file", required_argument, NULL, 'f'},
	{"spoil", required_argument, NULL, 's'},  {"half-close", no_argument, NULL, 'h'},
	{"turns-only", no_argument, NULL, 't'},	  {0},
};

static uint32_t
number(const char *text)
{
	char *end;
	long long value = strtoll(text, &end, 10);

	if (end == text || *end != '\0' || value < 0 || value > INT32_MAX)
		errx(2, "'%s' is not a number from 0 to %d", text, INT32_MAX);
	return value;
}

static void
take_option(struct script *script, int letter)
{
	switch (letter) {
	case 'l':
	case 'c':
		script->link.uri = optarg;
		script->link.is_client = letter == 'c';
		break;
	case 'o':
		script->link.options = optarg;
		break;
	case 'd':
		script->link.dev = optarg;
		break;
	case 'I':
		script->shape.rounds = number(optarg);
		break;
	case 'C':
		script->shape.count = number(optarg);
		break;
	case 'S':
		script->shape.size = number(optarg);
		break;
	case 'f':
		script->file = optarg;
		break;
	case 's':
		script->spoiled = number(optarg);
		break;
	case 'h':
		script->half_close = true;
		break;
	case 't':
		script->turns_only = true;
		break;
	default:
		errx(2, USAGE);
	}
}

static bool
is_complete(const struct script *script)
{
	const struct shape *shape = &script->shape;

	if (shape->rounds != 0 && shape->count != 0 && shape->size != 0)
		return script->link.uri != NULL;
	return script->link.uri != NULL && (shape->rounds | shape->count | shape->size) == 0 &&
	       !script->half_close;
}

int
main(int argc, char **argv)
{
	struct script script = {.spoiled = UINT64_MAX};
	void (*play)(const struct script *);

	for (int letter; (letter = getopt_long(argc, argv, "o:I:C:S:", long_options, NULL)) != -1;)
		take_option(&script, letter);
	if (optind != argc - 1 || !is_complete(&script))
		errx(2, USAGE);
	if (strcmp(argv[optind], "rstream") == 0)
		play = play_rstream;
	else if (strcmp(argv[optind], "riostream") == 0)
		play = play_riostream;
	else if (strcmp(argv[optind], "rcopy") == 0 && script.file != NULL)
		play = play_rcopy;
	else
		errx(2, USAGE);

	link_init(&script.link);
	play(&script);
	link_fini();
	return 0;
}
