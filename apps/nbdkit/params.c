/* SPDX-License-Identifier: BSD-3-Clause */

#include "params.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#include "common/clock.h"
#include "nbdkit.h"
#include "queue.h"

/* Only short messages use the pools. Workers wake the poller, so it may sleep long. */
#define DEFAULT_OPTIONS                                                                            \
	"idle=sleep,idle_sleep=5ms,memory=2M,send_memory=1M,bounce_memory=512K,unpack_buffers=256"

struct params params = {
	.timeout = 30 * APP_SECOND,
	.buffer = 64 * PIECE_SIZE,
	.eal = {.count = 1, .words = {"nbdkit"}},
};

const char params_help[] =
	"[uri=]URI           (required) Where weir-blk listens: shm://NAME on this host,\n"
	"                    or rdma://, verbs://, mlx5:// or tcp://HOST:PORT.\n"
	"timeout=TIME        How long a request waits for the target, also across a\n"
	"                    restart, before it fails. Takes us, ms or s; default 30s.\n"
	"buffer=SIZE         Memory for requests in flight, 256K to 64M; default 16M.\n"
	"dev=DRIVER,KEY=VAL  Open a device with settings of its own. May be repeated.\n"
	"config=FILE         Read options from FILE, not from $WEIR_CONFIG or\n"
	"                    /etc/weir/weir.conf. Parameters beat the file.\n"
	"eal=WORD            One word of EAL's command line. May be repeated.\n"
	"OPTION=VALUE        Any of Weir's options, which 'weir-blk --help' lists.";

/* Logs the cause if a call of Weir's has failed. */
static int
checked(int result)
{
	if (result >= 0)
		return 0;
	nbdkit_error("%s", weir_last_error());
	return -1;
}

static int
set_once(const char **param, const char *key, const char *value)
{
	if (*param != NULL) {
		nbdkit_error("%s may be given only once", key);
		return -1;
	}
	*param = value;
	return 0;
}

static int
append(struct param_list *list, const char *key, const char *value)
{
	if (list->count == PARAMS_LIST_MAX) {
		nbdkit_error("%s is given too many times", key);
		return -1;
	}
	list->words[list->count++] = value;
	return 0;
}

static bool
is_option(const char *key)
{
	struct weir_key_info info;

	for (unsigned int i = 0; weir_option_describe(i, &info) == 0; i++)
		if (strcmp(info.name, key) == 0)
			return true;
	return false;
}

static int
add_option(const char *key, const char *value)
{
	char *options;

	if (!is_option(key)) {
		nbdkit_error("unknown parameter '%s'; --help lists them", key);
		return -1;
	}
	if (strchr(value, ',') != NULL) {
		nbdkit_error("%s cannot be '%s': give each option as a word of its own", key,
			     value);
		return -1;
	}
	if (asprintf(&options, "%s%s%s=%s", params.options ?: "", params.options != NULL ? "," : "",
		     key, value) < 0) {
		nbdkit_error("out of memory");
		return -1;
	}
	free(params.options);
	params.options = options;
	return 0;
}

int
params_set(const char *key, const char *value)
{
	if (strcmp(key, "uri") == 0)
		return set_once(&params.uri, key, value);
	if (strcmp(key, "config") == 0)
		return set_once(&params.config, key, value);
	if (strcmp(key, "timeout") == 0)
		return checked(weir_parse_number(key, value, WEIR_UNIT_NS, APP_MS, APP_DAY,
						 &params.timeout));
	if (strcmp(key, "buffer") == 0)
		return checked(weir_parse_number(key, value, WEIR_UNIT_BYTES, PIECE_SIZE,
						 PIECES_MAX * PIECE_SIZE, &params.buffer));
	if (strcmp(key, "dev") == 0)
		return append(&params.devs, key, value);
	if (strcmp(key, "eal") == 0)
		return append(&params.eal, key, value);
	return add_option(key, value);
}

static int
merge_options(void)
{
	char *options = weir_config_options(DEFAULT_OPTIONS, params.options);

	if (options == NULL)
		return checked(-1);
	free(params.options);
	params.options = options;
	return 0;
}

int
params_complete(void)
{
	if (params.uri == NULL) {
		nbdkit_error("give the address that weir-blk listens at, such as uri=shm://NAME");
		return -1;
	}
	if (checked(weir_address_check(params.uri)) < 0 ||
	    checked(weir_config_load(params.config, "nbdkit")) < 0)
		return -1;
	for (unsigned int i = 0; i < params.devs.count; i++)
		if (checked(weir_dev_check(params.devs.words[i])) < 0)
			return -1;
	return merge_options();
}

void
params_free(void)
{
	free(params.options);
	params.options = NULL;
}
