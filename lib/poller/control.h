/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CONTROL_H
#define WEIR_CONTROL_H

/*
 * The control thread makes the drivers' blocking calls on behalf of pollers, and
 * passes on device events. It runs while any device that needs it is open.
 */

#include "base/mailbox.h"
#include "dev/dev.h"

/* The context of every QP, listener and device. It is called under the control lock. */
struct weir_watcher {
	void (*on_event)(struct weir_watcher *watcher, const struct weir_dev_event *event);
};

/* Serialises all control operations. Pollers take it only in calls that "may block". */
void weir_control_lock(void);
void weir_control_unlock(void);

static inline bool
weir_control_is_inline(const struct weir_driver *driver)
{
	return driver->event_fd == NULL;
}

/* Under the lock: after opening a device, and before closing it. */
int weir_control_watch(const struct weir_driver *driver);
void weir_control_unwatch(const struct weir_driver *driver);

/* Runs "job" under the lock: soon on the control thread, or now for an inline driver. */
void weir_control_submit(const struct weir_driver *driver, struct weir_mail *mail,
			 void (*job)(struct weir_mail *mail));

/* Passes on the events of inline drivers. */
void weir_control_pump(void);

#endif /* WEIR_CONTROL_H */
