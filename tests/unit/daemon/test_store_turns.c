#include <string.h>

#include "daemon/base/store_turns.h"
#include "tests/unit/suite.h"

static char worked[32];
static char finished[32];

static void work(void *letter)
{
    strncat(worked, letter, 1);
}

static void finish(void *letter)
{
    strncat(finished, letter, 1);
}

START_TEST(users_alternate_and_each_keeps_its_order)
{
    uv_loop_t loop;
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    gt_worker *thread = gt_worker_start(&loop);
    gt_store_turns turns = {0};
    /* Each user has letters of its own kind. The first two tasks are posted at once. */
    char *const users[] = {"abcdef", "12", "X"};
    for (uid_t user = 0; user < 3; user++)
        for (char *letter = users[user]; *letter; letter++)
            gt_store_turns_post(&turns, thread, user, work, finish, letter);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert_str_eq(worked, "abc1Xd2ef");
    ck_assert_str_eq(finished, worked);
    gt_worker_stop(thread);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("store_turns");
    TCase *cases = tcase_create("order");
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, users_alternate_and_each_keeps_its_order);
    suite_add_tcase(suite, cases);
    return suite;
}
