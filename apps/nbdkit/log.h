/* SPDX-License-Identifier: BSD-3-Clause */

/* What Weir and EAL have to say goes to nbdkit's log. */

#ifndef NBD_LOG_H
#define NBD_LOG_H

/* Before nbdkit forks. Logs its error and gives -1. */
int log_open(void);

/*
 * A daemon logs to syslog, where whoever has just started it does not look. So the first
 * @failure is also shown on the stderr that it was started with. That is then closed, as it
 * is if @failure is NULL, which says that the start went well.
 */
void log_start_outcome(const char *failure);

#endif /* NBD_LOG_H */
