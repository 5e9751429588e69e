/* SPDX-License-Identifier: BSD-3-Clause */

/* What a program sees of weir.conf. The file's own rules are tested through the apps. */

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ini.h>

#include "common/check.h"
#include "common/process.h"
#include "poller/poller.h"

static int
load(const char *content, const char *program)
{
	int fd = memfd_create("weir.conf", 0);
	char path[32];
	int result;

	CHECK_EQ(write(fd, content, strlen(content)), strlen(content));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	result = weir_config_load(path, program);
	close(fd);
	return result;
}

static struct weir_conf
loaded_conf(void)
{
	char *options = weir_config_options(NULL, NULL);
	struct weir_conf conf;

	CHECK(options != NULL);
	CHECK_EQ(weir_conf_init(&conf, options), 0);
	free(options);
	return conf;
}

Test(config, a_program_that_loads_none_has_the_defaults)
{
	setenv("WEIR_CONFIG", "/nowhere", 1);
	CHECK_EQ(loaded_conf().window_max, 61);
	CHECK(weir_config_path() == NULL);
}

Test(config, a_failed_load_keeps_nothing_and_a_good_one_is_final)
{
	CHECK_EQ(weir_config_load("/nowhere", NULL), -ENOENT);
	CHECK_EQ(load("window_max = 8\ncolour = red\n", NULL), -EINVAL);
	CHECK_EQ(loaded_conf().window_max, 61);
	CHECK_EQ(load("[program mine]\nwindow_max = 9\n[program other]\nwindow_max = 7", "mine"),
		 0);
	CHECK_EQ(load("window_max = 10", NULL), -EALREADY);
	CHECK_EQ(loaded_conf().window_max, 9);
}

Test(config, the_programs_own_inih_settings_neither_count_nor_change)
{
	static char marks[] = "n";

	ini_start_comment_prefixes = marks;
	ini_use_stack = false;
	ini_initial_alloc = 4;
	ini_max_line = 8;
	CHECK_EQ(load("# A comment\nname = 'a ;b'\n", NULL), 0);
	cr_assert_str_eq(loaded_conf().name, "a ;b");
	CHECK(ini_start_comment_prefixes == marks && !ini_use_stack && ini_max_line == 8);
	CHECK(ini_allow_inline_comments && !ini_allow_no_value && !ini_stop_on_first_error);
}

TestSuite(config_devices, .init = test_process_start, .fini = test_process_end);

static struct weir_poller *
poller_with_file(const char *content)
{
	struct weir_poller *poller;

	CHECK_EQ(load(content, NULL), 0);
	poller = weir_poller_create("memory=1M,send_memory=1M");
	CHECK(poller != NULL);
	return poller;
}

Test(config_devices, a_drivers_section_waits_until_a_device_is_needed)
{
	struct weir_poller *poller =
		poller_with_file("[tcp]\nclose_timeout = 1s\n[sim]\nmax_sges = 3\n");

	CHECK_EQ(poller->nb_cqs, 0);
	CHECK(weir_chan_listen(poller, "sim://a", NULL, NULL) != NULL);
	CHECK_EQ(poller->nb_cqs, 1);
	CHECK_EQ(poller->ports[0]->dev->caps.max_sges, 3);
	weir_poller_destroy(poller);
}

Test(config_devices, a_specification_beats_a_drivers_section_key_by_key)
{
	struct weir_poller *poller = poller_with_file("[sim]\nmax_sges = 3\nmax_inline = 40\n");

	CHECK_EQ(weir_poller_open_dev(poller, "sim,max_sges=5"), 0);
	CHECK_EQ(poller->ports[0]->dev->caps.max_sges, 5);
	CHECK_EQ(poller->ports[0]->dev->caps.max_inline, 40);
	weir_poller_destroy(poller);
}
