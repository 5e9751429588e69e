/* SPDX-License-Identifier: BSD-3-Clause */

/* The entry point of every suite: Criterion's own, plus the tests of cases.h. */

#include "common/cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/logging.h>

#include "base/text.h"
#include "common/process.h"

#define BATCH_NAME "all"
#define TIMEOUT_SECONDS 60
#define BATCH_TIMEOUT_SECONDS 300

struct generated_test {
	struct criterion_test test;
	struct criterion_test_extra_data data;
	char path[160];
	struct generated_test *next;
};

const char *test_variant = "";

static struct test_case *cases;
static struct generated_test *generated;
static const struct test_case *unfinished;

void
test_case_register(struct test_case *test_case)
{
	test_case->next = cases;
	cases = test_case;
}

static bool
applies_to(const struct test_case *test_case, const char *driver)
{
	return test_case->driver == NULL || strcmp(test_case->driver, driver) == 0;
}

static void
run_on_targets(const struct test_case *test_case, const char *driver)
{
	const struct target *next;

	unfinished = test_case;
	for (unsigned int i = 0; (next = target_selected(i)) != NULL; i++) {
		if (strcmp(target_driver(next), driver) != 0)
			continue;
		target_enter(next);
		test_case->run(test_case->body);
	}
	unfinished = NULL;
}

/* Runs in a process of its own, which has only the test's name to go by. */
static void
run_current_test(void)
{
	const struct criterion_test *test = criterion_current_test;
	size_t length = strcspn(test->name, "@");
	const char *driver = test->name + length + 1;
	bool is_batch = weir_text_is(test->name, length, BATCH_NAME);

	test_process_start();
	for (const struct test_case *entry = cases; entry != NULL; entry = entry->next)
		if (strcmp(entry->suite, test->category) == 0 && applies_to(entry, driver) &&
		    (is_batch || weir_text_is(test->name, length, entry->name)))
			run_on_targets(entry, driver);
	test_process_check_leaks();
}

static void
end_current_test(void)
{
	if (unfinished != NULL)
		cr_log_error("%s/%s failed on target %s%s", unfinished->suite, unfinished->name,
			     target->name, test_variant);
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
generate(struct criterion_test_set *set, const char *suite, const char *name, const char *driver,
	 double timeout)
{
	struct generated_test *entry = calloc(1, sizeof(*entry));

	if (entry == NULL)
		abort();
	snprintf(entry->path, sizeof(entry->path), "%s/%s@%s", suite, name, driver);
	entry->data = (struct criterion_test_extra_data){
		.lang_ = CR_LANG_C,
		.kind_ = CR_TEST_NORMAL,
		.identifier_ = entry->path,
		.file_ = __FILE__,
		.fini = end_current_test,
		.timeout = timeout,
	};
	entry->test = (struct criterion_test){strchr(entry->path, '/') + 1, suite, enter_test,
					      &entry->data};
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

static bool
is_last_of_its_suite(const struct test_case *test_case, const char *driver)
{
	for (const struct test_case *later = test_case->next; later != NULL; later = later->next)
		if (strcmp(later->suite, test_case->suite) == 0 && applies_to(later, driver))
			return false;
	return true;
}

static void
generate_all(struct criterion_test_set *set, const char *driver)
{
	const char *batch = getenv("WEIR_TEST_BATCH");

	for (const struct test_case *entry = cases; entry != NULL; entry = entry->next) {
		if (!applies_to(entry, driver))
			continue;
		if (batch == NULL || strcmp(batch, "1") != 0)
			generate(set, entry->suite, entry->name, driver, TIMEOUT_SECONDS);
		else if (is_last_of_its_suite(entry, driver))
			generate(set, entry->suite, BATCH_NAME, driver, BATCH_TIMEOUT_SECONDS);
	}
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
