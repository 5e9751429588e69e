/* SPDX-License-Identifier: BSD-3-Clause */

/* The entry point of every suite: Criterion's own, plus the tests of cases.h. */

#include "common/cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/logging.h>

#include "base/text.h"
#include "common/process.h"

#define TIMEOUT_SECONDS 60

struct generated_test {
	struct criterion_test test;
	struct criterion_test_extra_data data;
	char path[160];
	struct generated_test *next;
};

const char *test_variant = "";

static struct test_case *cases;
static struct generated_test *generated;
static bool target_passed;

void
test_case_register(struct test_case *test_case)
{
	test_case->next = cases;
	cases = test_case;
}

/* Runs in a process of its own, which has only the test's name to go by. */
static void
run_current_test(void)
{
	const struct criterion_test *test = criterion_current_test;
	const char *at = strchr(test->name, '@');
	const struct test_case *test_case = cases;
	const struct target *next;

	while (strcmp(test_case->suite, test->category) != 0 ||
	       !weir_text_is(test->name, at - test->name, test_case->name))
		test_case = test_case->next;
	test_process_start();
	for (unsigned int i = 0; (next = target_selected(i)) != NULL; i++) {
		if (strcmp(target_driver(next), at + 1) != 0)
			continue;
		target_enter(next);
		target_passed = false;
		test_case->run(test_case->body);
		target_passed = true;
	}
	test_process_check_leaks();
}

static void
end_current_test(void)
{
	if (target != NULL && !target_passed)
		cr_log_error("%s failed on target %s%s", criterion_current_test->name, target->name,
			     test_variant);
	test_process_end();
}

/* What Criterion's Test() wraps around a body. */
static void
enter_test(void)
{
	criterion_internal_test_setup();
	criterion_internal_test_main(run_current_test);
	criterion_internal_test_teardown();
}

static void
generate(struct criterion_test_set *set, const struct test_case *test_case, const char *driver)
{
	struct generated_test *entry = calloc(1, sizeof(*entry));

	if (entry == NULL)
		abort();
	snprintf(entry->path, sizeof(entry->path), "%s/%s@%s", test_case->suite, test_case->name,
		 driver);
	entry->data = (struct criterion_test_extra_data){
		.lang_ = CR_LANG_C,
		.kind_ = CR_TEST_NORMAL,
		.identifier_ = entry->path,
		.file_ = __FILE__,
		.fini = end_current_test,
		.timeout = TIMEOUT_SECONDS,
	};
	entry->test = (struct criterion_test){strchr(entry->path, '/') + 1, test_case->suite,
					      enter_test, &entry->data};
	entry->next = generated;
	generated = entry;
	criterion_register_test(set, &entry->test);
}

static bool
is_first_of_its_driver(unsigned int index)
{
	const char *driver = target_driver(target_selected(index));

	while (index-- != 0)
		if (strcmp(target_driver(target_selected(index)), driver) == 0)
			return false;
	return true;
}

static void
generate_all(struct criterion_test_set *set, const char *driver)
{
	for (const struct test_case *entry = cases; entry != NULL; entry = entry->next)
		if (entry->driver == NULL || strcmp(entry->driver, driver) == 0)
			generate(set, entry, driver);
}

int
main(int argc, char **argv)
{
	struct criterion_test_set *set;
	bool passed = true;

	if (!target_selection_is_valid())
		return 2;
	set = criterion_initialize();
	for (unsigned int i = 0; target_selected(i) != NULL; i++)
		if (is_first_of_its_driver(i))
			generate_all(set, target_driver(target_selected(i)));
	if (criterion_handle_args(argc, argv, true))
		passed = criterion_run_all_tests(set);
	criterion_finalize(set);
	return passed ? 0 : 1;
}
