/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/daemon.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/check.h"

#define LOG_TAIL 16384
#define PAUSE_US 2000
#define PAUSES_MAX 30000 /* Enough for an emulated machine. */

struct daemon {
	pid_t pid; /* 0 once it has ended. */
	int status;
	int log;
	LIST_ENTRY(daemon) link;
};

static LIST_HEAD(, daemon) daemons;

static void
find_program(char path[PATH_MAX])
{
	static const char relative[] = "/../bin/weir-proxyd";
	ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof(relative));
	char *slash = memrchr(path, '/', RTE_MAX(length, 0));

	CHECK(slash != NULL);
	memcpy(slash, relative, sizeof(relative));
	if (access(path, X_OK) < 0)
		FAIL("%s is not built", path);
}

static pid_t
spawn(struct daemon_conf conf, int log)
{
	char program[PATH_MAX];
	const char *argv[8] = {program, "--dev", conf.dev};
	const char **next = &argv[3];
	pid_t parent = getpid();
	pid_t child;

	find_program(program);
	if (conf.name != NULL) {
		*next++ = "--name";
		*next++ = conf.name;
	}
	if (conf.options != NULL && conf.options[0] != '\0') {
		*next++ = "-o";
		*next++ = conf.options;
	}
	child = fork();
	CHECK(child >= 0);
	if (child != 0)
		return child;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
	    dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) {
		closefrom(STDERR_FILENO + 1);
		execv(program, (char *const *)argv);
	}
	_exit(127);
}

static bool
has_ended(struct daemon *daemon)
{
	if (daemon->pid != 0 && waitpid(daemon->pid, &daemon->status, WNOHANG) == daemon->pid)
		daemon->pid = 0;
	return daemon->pid == 0;
}

static void
expect_alive(struct daemon *daemon)
{
	if (has_ended(daemon))
		FAIL("weir-proxyd ended by itself, with wait status %#x", daemon->status);
}

static void
pause_for(const char *what, unsigned int pauses)
{
	if (pauses == PAUSES_MAX)
		FAIL("waited in vain for weir-proxyd to %s", what);
	usleep(PAUSE_US);
}

struct daemon *
daemon_start(struct daemon_conf conf)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));

	CHECK(daemon != NULL);
	LIST_INSERT_HEAD(&daemons, daemon, link);
	daemon->log = memfd_create("daemon-log", MFD_CLOEXEC);
	CHECK(daemon->log >= 0);
	daemon->pid = spawn(conf, daemon->log);
	for (unsigned int i = 0; strstr(daemon_log(daemon), "serving") == NULL; i++) {
		expect_alive(daemon);
		pause_for("serve", i);
	}
	return daemon;
}

pid_t
daemon_pid(const struct daemon *daemon)
{
	return daemon->pid;
}

const char *
daemon_log(const struct daemon *daemon)
{
	static char text[LOG_TAIL + 1];
	off_t written = lseek(daemon->log, 0, SEEK_CUR);
	ssize_t length = pread(daemon->log, text, LOG_TAIL, RTE_MAX(written - LOG_TAIL, 0));

	text[RTE_MAX(length, 0)] = '\0';
	return text;
}

static void
forget(struct daemon *daemon)
{
	LIST_REMOVE(daemon, link);
	close(daemon->log);
	free(daemon);
}

static void
end_by(struct daemon *daemon, int number, int wait_status)
{
	expect_alive(daemon);
	CHECK_EQ(kill(daemon->pid, number), 0);
	for (unsigned int i = 0; !has_ended(daemon); i++)
		pause_for("end", i);
	if (daemon->status != wait_status)
		FAIL("weir-proxyd ended with wait status %#x", daemon->status);
	forget(daemon);
}

void
daemon_stop(struct daemon *daemon)
{
	end_by(daemon, SIGTERM, W_EXITCODE(0, 0));
}

void
daemon_kill(struct daemon *daemon)
{
	end_by(daemon, SIGKILL, W_EXITCODE(0, SIGKILL));
}

void
daemons_abandon(void)
{
	for (struct daemon *daemon = LIST_FIRST(&daemons), *next; daemon != NULL; daemon = next) {
		next = LIST_NEXT(daemon, link);
		if (has_ended(daemon))
			fprintf(stderr, "weir-proxyd had ended, with wait status %#x.\n",
				daemon->status);
		else if (kill(daemon->pid, SIGKILL) == 0)
			waitpid(daemon->pid, NULL, 0);
		fprintf(stderr, "weir-proxyd said:\n%s", daemon_log(daemon));
		forget(daemon);
	}
}
