/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which device a poller uses. Routes choose, unless the application has named devices
 * of that driver and given no settings for others: then it uses those alone. A device
 * that weir.conf names counts as named, from when an address first needs its driver.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "poller/poller.h"

static const char *
defaults_find(const struct weir_poller *poller, const struct weir_driver *driver)
{
	const struct weir_dev_defaults *defaults;

	LIST_FOREACH(defaults, &poller->dev_defaults, link)
		if (defaults->driver == driver)
			return defaults->spec;
	return NULL;
}

/* The first named port, if the poller is confined to such. Its owner needs no lock. */
static struct weir_port *
confining_port(const struct weir_poller *poller, const struct weir_driver *driver)
{
	unsigned int count = __atomic_load_n(&poller->nb_cqs, __ATOMIC_ACQUIRE);
	struct weir_port *found = NULL;

	if (defaults_find(poller, driver) != NULL)
		return NULL;
	for (unsigned int i = 0; i < count; i++)
		if (poller->ports[i]->driver == driver && poller->ports[i]->named &&
		    (found == NULL || __atomic_load_n(&found->removed, __ATOMIC_RELAXED)))
			found = poller->ports[i];
	return found;
}

static int
open_port(struct weir_poller *poller, const char *spec, bool named)
{
	struct weir_port *port = weir_port_open(poller, spec);

	if (port == NULL)
		return -rte_errno;
	port->named = named;
	return 0;
}

static bool
file_names_dev(const struct weir_poller *poller, const struct weir_driver *driver)
{
	return driver->route != NULL && defaults_find(poller, driver) == NULL &&
	       weir_spec_names_dev(driver->name) > 0;
}

/* Under the control lock. The application's own choice of devices beats the file's. */
static int
open_file_dev(struct weir_poller *poller, const struct weir_driver *driver)
{
	if (!file_names_dev(poller, driver) || confining_port(poller, driver) != NULL)
		return 0;
	return open_port(poller, driver->name, true);
}

static int
lock_and_open_file_dev(struct weir_poller *poller, const struct weir_driver *driver)
{
	int result;

	if (!file_names_dev(poller, driver))
		return 0;
	weir_control_lock();
	result = open_file_dev(poller, driver);
	weir_control_unlock();
	return result;
}

struct weir_port *
weir_port_for_device(struct weir_poller *poller, const struct weir_driver *driver, const char *name)
{
	const struct weir_port *chosen;
	struct weir_port *port;
	char *spec;

	if (open_file_dev(poller, driver) < 0)
		return NULL;
	port = weir_port_find(poller, driver, name);
	if (port != NULL)
		return port;
	chosen = confining_port(poller, driver);
	if (chosen != NULL) {
		if (chosen->removed)
			weir_fail(ENODEV, "%s; open another", chosen->removal_reason);
		else
			weir_fail(EADDRNOTAVAIL,
				  "that address is on device %s, and the poller was given %s; "
				  "open both, or name neither",
				  name, chosen->dev->name);
		return NULL;
	}
	if (asprintf(&spec, "%s%s%s", defaults_find(poller, driver) ?: driver->name,
		     name[0] != '\0' ? ",device=" : "", name) < 0)
		return weir_fail_no_memory();
	port = weir_port_open(poller, spec);
	free(spec);
	return port;
}

struct weir_port *
weir_port_for_address(struct weir_poller *poller, const struct weir_driver *driver,
		      const char *address, bool listening)
{
	char name[WEIR_DEV_NAME_SIZE] = "";
	struct weir_port *port;
	int routed;

	if (weir_poller_check_home(poller) < 0 || lock_and_open_file_dev(poller, driver) < 0)
		return NULL;
	routed = driver->route == NULL ? 0 : driver->route(address, listening, name);
	/* A named device connects from an address of its own, whatever the route. */
	if (!listening && confining_port(poller, driver) != NULL) {
		if (routed < 0 || weir_port_find(poller, driver, name) == NULL)
			name[0] = '\0';
	} else if (routed < 0) {
		return NULL;
	}
	port = weir_port_find(poller, driver, name);
	if (port != NULL)
		return port;
	weir_control_lock();
	port = weir_port_for_device(poller, driver, name);
	weir_control_unlock();
	return port;
}

static int
defaults_add(struct weir_poller *poller, const struct weir_driver *driver, const char *spec)
{
	size_t size = strlen(spec) + 1;
	struct weir_dev_defaults *defaults;
	bool too_late = defaults_find(poller, driver) != NULL;

	for (unsigned int i = 0; i < poller->nb_cqs; i++)
		too_late |= poller->ports[i]->driver == driver && !poller->ports[i]->named;
	if (too_late)
		return weir_fail(EEXIST, "this poller has opened a %s device already",
				 driver->name);
	defaults = malloc(sizeof(*defaults) + size);
	if (defaults == NULL)
		return weir_fail(ENOMEM, "out of memory");
	defaults->driver = driver;
	memcpy(defaults->spec, spec, size);
	LIST_INSERT_HEAD(&poller->dev_defaults, defaults, link);
	return 0;
}

static int
poller_open_dev(struct weir_poller *poller, const char *spec, bool named)
{
	const struct weir_driver *driver = weir_driver_for_spec(spec);

	if (driver->route != NULL && !named)
		return defaults_add(poller, driver, spec);
	return open_port(poller, spec, named);
}

int
weir_poller_open_dev(struct weir_poller *poller, const char *spec)
{
	int named = weir_spec_names_dev(spec);
	int result;

	if (named < 0 || weir_poller_check_home(poller) < 0)
		return -rte_errno;
	weir_control_lock();
	result = poller_open_dev(poller, spec, named);
	weir_control_unlock();
	return result;
}
