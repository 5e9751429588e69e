/* SPDX-License-Identifier: BSD-3-Clause */

/* The driver registry, and the parsing of addresses and device specifications. */

#include "dev/dev.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#include "base/error.h"
#include "base/text.h"

#define NAME_MAX_LENGTH 48
#define EITHER_WAY "rdma://"

static SLIST_HEAD(, weir_driver) drivers = SLIST_HEAD_INITIALIZER(drivers);

void
weir_driver_register(struct weir_driver *driver)
{
	struct weir_driver **place = &SLIST_FIRST(&drivers);

	while (*place != NULL && strcmp((*place)->name, driver->name) < 0)
		place = &SLIST_NEXT(*place, next);
	SLIST_NEXT(driver, next) = *place;
	*place = driver;
}

const struct weir_driver *
weir_driver_at(unsigned int index)
{
	const struct weir_driver *driver;

	SLIST_FOREACH(driver, &drivers, next)
		if (index-- == 0)
			break;
	return driver;
}

static const struct weir_driver *
driver_find(const char *kind, const char *text, size_t name_length)
{
	const struct weir_driver *driver;
	char known[96] = "";

	SLIST_FOREACH(driver, &drivers, next) {
		if (weir_text_is(text, name_length, driver->name))
			return driver;
		weir_text_list_add(known, sizeof(known), driver->name);
	}
	weir_fail(EINVAL, "%s '%s' names no driver; the drivers are %s%s", kind, text, known,
		  text[name_length] == ':' ? ", and " EITHER_WAY " chooses by itself" : "");
	return NULL;
}

static const struct weir_driver *
driver_in_role(const char *uri, enum weir_role role)
{
	const struct weir_driver *driver;

	if (strncmp(uri, EITHER_WAY, strlen(EITHER_WAY)) != 0)
		return NULL;
	SLIST_FOREACH(driver, &drivers, next)
		if (driver->role == role)
			break;
	return driver;
}

const struct weir_driver *
weir_driver_fallback(const char *uri)
{
	return driver_in_role(uri, WEIR_ROLE_FALLBACK);
}

const char *
weir_uri_address(const char *uri)
{
	return strstr(uri, "://") + strlen("://");
}

const struct weir_driver *
weir_driver_for_uri(const char *uri, const char **address)
{
	const char *separator = uri == NULL ? NULL : strstr(uri, "://");
	const struct weir_driver *driver;

	if (separator == NULL || strlen(uri) >= WEIR_ADDRESS_MAX) {
		weir_fail(EINVAL, "address '%.*s' is not of the form DRIVER://NAME, under %d bytes",
			  WEIR_ADDRESS_MAX, uri == NULL ? "" : uri, WEIR_ADDRESS_MAX);
		return NULL;
	}
	driver = driver_in_role(uri, WEIR_ROLE_PREFERRED)
			 ?: driver_find("address", uri, separator - uri);
	*address = weir_uri_address(uri);
	if (driver == NULL || driver->check_address(*address) < 0)
		return NULL;
	return driver;
}

const struct weir_driver *
weir_driver_for_spec(const char *spec)
{
	if (spec == NULL)
		spec = "";
	return driver_find("device", spec, strcspn(spec, ","));
}

void *
weir_driver_conf(const struct weir_driver *driver, const char *spec)
{
	void *conf = calloc(1, driver->options.conf_size);

	if (conf == NULL)
		return weir_fail_no_memory();
	weir_options_default(&driver->options, conf);
	weir_driver_apply_file(driver, conf);
	if (weir_options_parse(&driver->options, WEIR_SCOPE_DEVICE, strchr(spec, ','), conf) < 0) {
		free(conf);
		return NULL;
	}
	return conf;
}

struct weir_dev *
weir_dev_open(const char *spec, int socket_id)
{
	const struct weir_driver *driver = weir_driver_for_spec(spec);
	void *conf = driver == NULL ? NULL : weir_driver_conf(driver, spec);
	struct weir_dev *dev = conf == NULL ? NULL : driver->open(conf, socket_id);

	free(conf);
	if (dev != NULL)
		dev->socket_id = socket_id;
	return dev;
}

int
weir_spec_names_dev(const char *spec)
{
	const struct weir_driver *driver = weir_driver_for_spec(spec);
	char *conf = driver == NULL ? NULL : weir_driver_conf(driver, spec);
	const struct weir_option *option;
	bool named;

	if (conf == NULL)
		return -rte_errno;
	option = weir_option_find(&driver->options, "device");
	named = option != NULL && conf[option->offset] != '\0';
	free(conf);
	return named;
}

int
weir_dev_check(const char *spec)
{
	return RTE_MIN(weir_spec_names_dev(spec), 0);
}

int
weir_address_check(const char *uri)
{
	const char *address;

	return weir_driver_for_uri(uri, &address) == NULL ? -EINVAL : 0;
}

int
weir_check_name(const char *scheme, const char *name)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789._-";
	size_t length = strlen(name);

	if (length == 0 || length > NAME_MAX_LENGTH || strspn(name, allowed) != length)
		return weir_fail(EINVAL,
				 "address '%s://%s': a name is 1 to %d letters, digits, "
				 "'.', '_' or '-'",
				 scheme, name, NAME_MAX_LENGTH);
	return 0;
}

struct weir_qp_conf
weir_qp_conf_grant(const struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	struct weir_qp_conf granted = *conf;

	granted.send_depth = RTE_MIN(conf->send_depth, dev->caps.max_send_depth);
	granted.recv_depth = RTE_MIN(conf->recv_depth, dev->caps.max_recv_depth);
	granted.max_inline = RTE_MIN(conf->max_inline, dev->caps.max_inline);
	granted.max_sges = RTE_MIN(conf->max_sges, dev->caps.max_sges);
	return granted;
}

const char *
weir_status_text(enum weir_status status)
{
	static const char *const texts[WEIR_STATUS_COUNT] = {
		[WEIR_STATUS_OK] = "success",
		[WEIR_STATUS_FLUSHED] = "the connection ended",
		[WEIR_STATUS_RNR] = "a frame found no receive posted (RNR)",
		[WEIR_STATUS_LENGTH] = "a frame did not fit its receive buffer",
		[WEIR_STATUS_LOCAL_ACCESS] = "a local buffer is not registered",
		[WEIR_STATUS_REMOTE_ACCESS] = "a remote key, range or right was refused",
		[WEIR_STATUS_PEER_LOST] = "the peer is gone",
		[WEIR_STATUS_LARGE_LOST] = ("the peer is gone, or the path drops large packets; "
					    "check the MTU of every hop"),
		[WEIR_STATUS_PORT_DOWN] = "the device's port went down",
		[WEIR_STATUS_BROKEN] = "the connection broke",
		[WEIR_STATUS_PROTOCOL] = "the peer's device sent malformed data",
		[WEIR_STATUS_FATAL] = "the device failed",
	};

	return texts[status < WEIR_STATUS_COUNT ? status : WEIR_STATUS_FATAL];
}
