/* SPDX-License-Identifier: BSD-3-Clause */

/* Options, numbers, addresses, and the text that errors are made of. */

#include <errno.h>

#include <rte_errno.h>

#include "base/text.h"
#include "common/check.h"
#include "conf/options.h"

static void
check_refused(int result, const char *names, const char *allows)
{
	CHECK_EQ(result, -EINVAL);
	CHECK_MENTIONS(weir_last_error(), names);
	CHECK_MENTIONS(weir_last_error(), allows);
	CHECK(strchr(weir_last_error(), '\n') == NULL);
}

static uint64_t
number(const char *text, enum weir_unit unit)
{
	uint64_t value;

	CHECK_EQ(weir_parse_number("it", text, unit, 0, UINT64_MAX, &value), 0);
	return value;
}

Test(options, numbers_take_suffixes_and_whole_fractions)
{
	CHECK_EQ(number("0", WEIR_UNIT_NS), 0);
	CHECK_EQ(number("010", WEIR_UNIT_COUNT), 10);
	CHECK_EQ(number("4k", WEIR_UNIT_BYTES), 4096);
	CHECK_EQ(number("1.5M", WEIR_UNIT_BYTES), 3 << 19);
	CHECK_EQ(number("64G", WEIR_UNIT_BYTES), INT64_C(64) << 30);
	CHECK_EQ(number("0.25s", WEIR_UNIT_NS), 250000000);
	CHECK_EQ(number("7us", WEIR_UNIT_NS), 7000);
}

Test(options, malformed_numbers_are_refused)
{
	static const char *const sizes[] = {
		"",    "-1",  "+1",   "0x10",	      "1.5",
		"1.",  ".5K", "1..5", "17179869184G", "18446744073709551616",
		"4 K", "K",   "4KK",  "1e3",	      "0.1K",
	};
	uint64_t value = 7;

	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		check_refused(weir_parse_number("--size", sizes[i], WEIR_UNIT_BYTES, 0, UINT64_MAX,
						&value),
			      "--size", "K, M, G");
	check_refused(weir_parse_number("linger", "5", WEIR_UNIT_NS, 0, UINT64_MAX, &value), "'5'",
		      "us, ms, s");
	CHECK_EQ(value, 7);
}

Test(options, the_last_value_holds_and_blanks_do_not_count)
{
	struct weir_conf conf;

	CHECK_EQ(weir_conf_init(&conf, ",window_max=8, Window_Max = 9 ,,accept=MANUAL,name=a=b,"),
		 0);
	CHECK_EQ(conf.window_max, 9);
	CHECK_EQ(conf.accept, WEIR_ACCEPT_MANUAL);
	cr_assert_str_eq(conf.name, "a=b");
	CHECK_EQ(weir_conf_init(&conf, "keepalive_timeout=off"), 0);
	CHECK_EQ(conf.keepalive_timeout, 0);
}

Test(options, an_error_names_the_option_and_what_is_allowed)
{
	struct weir_conf conf;

	check_refused(weir_conf_init(&conf, "frame_size=64K"), "frame_size", "512 to 32K");
	check_refused(weir_conf_init(&conf, "window_min=1"), "window_min", "2 to 4096");
	check_refused(weir_conf_init(&conf, "windowmax=3"), "'windowmax'", "window_max");
	check_refused(weir_conf_init(&conf, "x=3"), "'x'", "linger");
	check_refused(weir_conf_init(&conf, "linger"), "linger", "1ms to 3600s");
	check_refused(weir_conf_init(&conf, "accept=maybe"), "'maybe'", "auto or manual");
	check_refused(weir_conf_init(&conf, "keepalive_timeout=0"), "keepalive_timeout", "or off");
	check_refused(weir_conf_init(&conf, "name=123456789012345678901234567890123"), "name",
		      "32");
	check_refused(weir_conf_init(&conf, "window_min=9,window_max=8"), "window_min=9", "=8");
	check_refused(weir_conf_init(&conf, "rx_align=3000"), "rx_align=3000", "power of two");
	check_refused(weir_conf_init(&conf, "rx_header=16"), "rx_header", "rx_align");
	check_refused(weir_conf_init(&conf, "memory=32K"), "memory", "8 frames");
	check_refused(weir_conf_init(&conf, "bad\nkey=1"), "'bad?key'", "frame_size");
	CHECK_EQ(weir_conf_init(&conf, NULL), 0);
	check_refused(weir_conf_apply(&conf, WEIR_SCOPE_CHANNEL, "memory=1G"), "memory", "poller");
}

Test(options, addresses_and_devices_are_checked)
{
	CHECK_EQ(weir_address_check("shm://a.b_c-9"), 0);
	check_refused(weir_address_check("echo"), "'echo'", "DRIVER://NAME");
	check_refused(weir_address_check("udp://x"), "udp://x",
		      "mlx5, proxy, shm, sim, tcp, verbs");
	check_refused(weir_address_check("shm://../x"), "shm://../x", "letters");
	check_refused(weir_address_check("shm://"), "shm://", "1 to 48");
	CHECK_EQ(weir_dev_check("shm,ring_size=2M"), 0);
	check_refused(weir_dev_check("shm,ring_size=1"), "ring_size", "128K to 64M");
	check_refused(weir_dev_check("shmm"), "'shmm'", "mlx5, proxy, shm, sim, tcp, verbs");
}

Test(options, an_unknown_unit_is_refused)
{
	uint64_t value;

	check_refused(weir_parse_number("it", "1s", WEIR_UNIT_NS + 1, 0, UINT64_MAX, &value),
		      "unit 3", "WEIR_UNIT_");
}

Test(options, the_end_of_a_table_is_an_error_like_any_other)
{
	struct weir_key_info info;

	CHECK(weir_option_describe(9999, &info) == -ENOENT && rte_errno == ENOENT);
	CHECK_MENTIONS(weir_last_error(), "no option at index 9999");
	CHECK_EQ(weir_counter_describe(9998, &info), -ENOENT);
	CHECK_MENTIONS(weir_last_error(), "no counter at index 9998");
}

static void
check_printed_as(const char *bytes, size_t size, const char *expected)
{
	char line[32];

	weir_text_copy(line, size, bytes, strlen(bytes));
	cr_assert_str_eq(line, expected);
}

Test(text, only_printable_characters_pass)
{
	check_printed_as("caf\xc3\xa9 \xe2\x82\xac", 32, "caf\xc3\xa9 \xe2\x82\xac");
	check_printed_as("a\x1b[2J\r\x7f", 32, "a?[2J??");
	check_printed_as("\xc2\x9b\x9b\xe0\x80\x80", 32, "??????");
	check_printed_as("ab\xe2\x82\xac", 5, "ab??");
	check_printed_as("\xed\xa0\x80\xf4\x90\x80\x80\xc0\xaf", 32, "?????????");
	check_printed_as("\xf0\x9f\x90\x9f", 32, "\xf0\x9f\x90\x9f");
}

Test(options, a_heap_beyond_the_machines_memory_is_refused_at_once)
{
	CHECK_EQ(weir_eal_init(0, NULL, "heap=1024G", 0), -ENOMEM);
	CHECK_MENTIONS(weir_last_error(), "1048576 MiB");
}

Test(options, mappable_send_pools_count_against_the_machines_memory)
{
	const char *options = "send_mappable=on,send_memory=64G,pollers=128,heap=64M";

	CHECK_EQ(weir_eal_init(0, NULL, options, 0), -ENOMEM);
	CHECK_MENTIONS(weir_last_error(), "send_memory");
}
