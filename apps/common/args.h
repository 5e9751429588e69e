/* SPDX-License-Identifier: BSD-3-Clause */

/* The command line that all apps share: [EAL options --] [options]. */

#ifndef APP_ARGS_H
#define APP_ARGS_H

#include <stdbool.h>
#include <stdint.h>

#define APP_DEVS_MAX 8

enum app_flag_kind {
	APP_FLAG_SWITCH, /* Stores 1. */
	APP_FLAG_COUNT,
	APP_FLAG_BYTES,
	APP_FLAG_TIME,	 /* Stores nanoseconds. A bare number means seconds. */
	APP_FLAG_CHOICE, /* Stores an index into "choices". */
	APP_FLAG_TEXT,	 /* Stores the argument in "text"; "value" is unused. */
};

/* One of an app's own flags. */
struct app_flag {
	const char *name;
	enum app_flag_kind kind;
	uint64_t *value;
	uint64_t min;
	uint64_t max;
	const char *const *choices; /* Ends with NULL. */
	const char *help;
	char letter; /* A short form, such as 'i' for "-i"; or 0. */
	const char **text;
	const char *placeholder; /* What --help calls the value, if not its kind's word. */
	bool given;
};

struct app_usage {
	const char *summary;
	struct app_flag *flags;
	unsigned int flag_count;
	bool both_addresses; /* One --listen and one --connect may go together. */
	bool is_daemon;	     /* It takes no address, and it alone takes the daemon's options. */
};

struct app_args {
	int eal_argc;
	char **eal_argv;
	unsigned int eal_flags; /* WEIR_EAL_* bits, for app_run(). */
	const char *listen;
	const char *connect;
	bool once;
	const char *devs[APP_DEVS_MAX];
	unsigned int dev_count;
	const char *config;
	bool show_config;
	char *overrides; /* Every -o, joined by commas. */
	char *options;	 /* For the library, from app_args_default_options(). */
};

/* Also loads weir.conf. Once per process. Exits on --help, --version and bad usage. */
void app_args_parse(struct app_args *args, const struct app_usage *usage, int argc, char **argv);

/*
 * Sets "options" to the app's own choice, with weir.conf over it and -o over both. Exits
 * if they do not fit together, and on --show-config.
 */
void app_args_default_options(struct app_args *args, const char *defaults);

/* Adds @options as if by one more -o. */
void app_args_override(struct app_args *args, const char *options);

void app_args_free(struct app_args *args);

#endif /* APP_ARGS_H */
