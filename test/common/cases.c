/* SPDX-License-Identifier: BSD-3-Clause */

/* The entry point of every suite: Criterion's own, plus the tests of cases.h. */

#include "common/cases.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/logging.h>

#include "base/text.h"
#include "common/process.h"

#define BATCH_NAME "all"
#define TIMEOUT_SECONDS 60
#define BATCH_TIMEOUT_SECONDS 300
#define WHOLE_TIMEOUT_SECONDS 600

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

/* The Criterion test that a case is part of. */
struct home {
	const char *suite;
	const char *name;
	double timeout;
};

static struct home
home_of(const struct test_case *test_case)
{
	const char *batch = getenv("WEIR_TEST_BATCH");

	if (batch == NULL || strcmp(batch, "") == 0 || strcmp(batch, "0") == 0)
		return (struct home){test_case->suite, test_case->name, TIMEOUT_SECONDS};
	if (strcmp(batch, "1") == 0)
		return (struct home){test_case->suite, BATCH_NAME, BATCH_TIMEOUT_SECONDS};
	if (fnmatch(batch, test_case->suite, FNM_EXTMATCH) == 0)
		return (struct home){BATCH_NAME, BATCH_NAME, WHOLE_TIMEOUT_SECONDS};
	return (struct home){0};
}

static bool
is_part_of(const struct test_case *test_case, const char *suite, const char *name,
	   const char *driver)
{
	struct home home = home_of(test_case);

	return applies_to(test_case, driver) && home.suite != NULL &&
	       strcmp(home.suite, suite) == 0 && weir_text_is(name, strcspn(name, "@"), home.name);
}

/* Runs in a process of its own, which has only the test's name to go by. */
static void
run_current_test(void)
{
	const struct criterion_test *test = criterion_current_test;
	const char *driver = strchr(test->name, '@') + 1;
	const struct target *next;

	test_process_start();
	for (unsigned int i = 0; (next = target_selected(i)) != NULL; i++) {
		if (strcmp(target_driver(next), driver) != 0)
			continue;
		target_enter(next);
		for (unfinished = cases; unfinished != NULL; unfinished = unfinished->next)
			if (is_part_of(unfinished, test->category, test->name, driver))
				unfinished->run(unfinished->body);
		target_leave();
	}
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
generate(struct criterion_test_set *set, struct home home, const char *driver)
{
	struct generated_test *entry = calloc(1, sizeof(*entry));

	if (entry == NULL)
		abort();
	snprintf(entry->path, sizeof(entry->path), "%s/%s@%s", home.suite, home.name, driver);
	entry->data = (struct criterion_test_extra_data){
		.lang_ = CR_LANG_C,
		.kind_ = CR_TEST_NORMAL,
		.identifier_ = entry->path,
		.file_ = __FILE__,
		.fini = end_current_test,
		.timeout = home.timeout,
	};
	entry->test = (struct criterion_test){strchr(entry->path, '/') + 1, home.suite, enter_test,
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
is_last_in(struct home home, const struct test_case *test_case, const char *driver)
{
	for (const struct test_case *later = test_case->next; later != NULL; later = later->next)
		if (is_part_of(later, home.suite, home.name, driver))
			return false;
	return true;
}

static void
generate_all(struct criterion_test_set *set, const char *driver)
{
	for (const struct test_case *entry = cases; entry != NULL; entry = entry->next) {
		struct home home = home_of(entry);

		if (applies_to(entry, driver) && home.suite != NULL &&
		    is_last_in(home, entry, driver))
			generate(set, home, driver);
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
	if (generated == NULL && cases != NULL && home_of(cases).suite == NULL) {
		fprintf(stderr, "WEIR_TEST_BATCH matches no group of tests\n");
		passed = false;
	} else if (criterion_handle_args(argc, argv, true)) {
		passed = criterion_run_all_tests(set);
	}
	criterion_finalize(set);
	return passed ? 0 : 1;
}
