/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_MAILBOX_H
#define WEIR_MAILBOX_H

/*
 * A lock-free queue from many threads to one, for set-up and teardown. Unlike a
 * ring it is never full, because each letter is part of the object it concerns.
 */

#include <stdbool.h>
#include <stddef.h>

struct weir_mail {
	struct weir_mail *next;
	void (*open)(struct weir_mail *mail); /* Runs on the reader, and may free or resend it. */
};

struct weir_mailbox {
	struct weir_mail *newest;
};

/* Returns whether the box was empty, so that a sleeping reader is woken only once. */
static inline bool
weir_mailbox_post(struct weir_mailbox *box, struct weir_mail *mail)
{
	struct weir_mail *newest = __atomic_load_n(&box->newest, __ATOMIC_RELAXED);

	do
		mail->next = newest;
	while (!__atomic_compare_exchange_n(&box->newest, &newest, mail, true, __ATOMIC_RELEASE,
					    __ATOMIC_RELAXED));
	return newest == NULL;
}

static inline bool
weir_mailbox_is_empty(const struct weir_mailbox *box)
{
	return __atomic_load_n(&box->newest, __ATOMIC_RELAXED) == NULL;
}

/* Opens all the mail that is there now, oldest first. */
static inline void
weir_mailbox_read(struct weir_mailbox *box)
{
	struct weir_mail *mail = __atomic_exchange_n(&box->newest, NULL, __ATOMIC_ACQUIRE);
	struct weir_mail *oldest = NULL;
	struct weir_mail *next;

	for (; mail != NULL; mail = next) {
		next = mail->next;
		mail->next = oldest;
		oldest = mail;
	}
	for (mail = oldest; mail != NULL; mail = next) {
		next = mail->next;
		mail->open(mail);
	}
}

#endif /* WEIR_MAILBOX_H */
