/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/process.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/criterion.h>
#include <rte_common.h>

#include <weir.h>

#include "common/daemon.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static char run_dir[] = "/tmp/weir-test-XXXXXX";

void
test_process_start(void)
{
	static char *argv[] = {"weir-test", "--no-huge", "--no-telemetry", "--log-level=*:error"};

	cr_assert_not_null(mkdtemp(run_dir));
	setenv("WEIR_RUN_DIR", run_dir, 1);
	setenv("RUNTIME_DIRECTORY", run_dir, 1);
	cr_assert_eq(weir_eal_init(RTE_DIM(argv), argv, "heap=1G", WEIR_EAL_KEEP_AFFINITY), 0, "%s",
		     weir_last_error());
}

static int
remove_entry(const char *path, const struct stat *status __rte_unused, int type __rte_unused,
	     struct FTW *walk __rte_unused)
{
	return remove(path);
}

void
test_process_end(void)
{
	daemons_abandon();
	nftw(run_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void
test_process_check_leaks(void)
{
#ifdef __SANITIZE_ADDRESS__
	cr_assert_eq(__lsan_do_recoverable_leak_check(), 0, "memory leaked");
#endif
}

unsigned int
test_process_open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	unsigned int count = 0;

	cr_assert_not_null(folder);
	while (readdir(folder) != NULL)
		count++;
	closedir(folder);
	return count;
}

unsigned int
count_mappings(const char *name)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned int count = 0;
	char line[512];

	cr_assert_not_null(maps);
	while (fgets(line, sizeof(line), maps) != NULL)
		count += strstr(line, name) != NULL;
	fclose(maps);
	return count;
}
