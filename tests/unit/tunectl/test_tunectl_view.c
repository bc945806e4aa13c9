#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/view/glyphs.h"
#include "client/tunectl/view/job_report.h"
#include "client/tunectl/view/progress.h"
#include "client/tunectl/view/table.h"
#include "client/tunectl/view/units.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

static char shown[16384];
static gt_screen screen;

static void open_screen(void)
{
    shown[0] = '\0';
    screen = gt_screen_open(fmemopen(shown, sizeof shown, "w"));
    setbuf(screen.file, NULL);
    screen.columns = 100;
}

static void close_screen(void)
{
    fclose(screen.file);
}

static int widest_line(void)
{
    int widest = 0;
    char *copy = strdup(shown);
    char *rest = copy;
    for (const char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n"))
        if (gt_text_width(line) > widest)
            widest = gt_text_width(line);
    free(copy);
    return widest;
}

START_TEST(outside_text_cannot_steer_the_terminal)
{
    gt_write(&screen, GT_BAD, "%s", "a\033[2J\r\n\xc2\x9b\xff\xe2\x80\xa8é\t.");
    ck_assert_str_eq(shown, "a\\x1b[2J\\x0d\\x0a\\x9b\\xff\\u2028é .");
}
END_TEST

START_TEST(tables_align_by_width_and_drop_empty_columns)
{
    static const char *const cells[] = {"日本", "", "1 µs", "a", "e\u0301", "", "100 ms", ""};
    gt_table table = {0};
    gt_table_column(&table, "op", GT_LEFT);
    gt_table_column(&table, "unused", GT_LEFT);
    gt_table_column(&table, "time", GT_RIGHT);
    gt_table_column(&table, "note", GT_PROSE);
    for (size_t i = 0; i < GT_COUNT(cells); i++)
        gt_table_cell(&table, GT_PLAIN, "%s", cells[i]);
    gt_table_finish(&table, &screen);
    ck_assert_str_eq(shown, "op      time  note\n"
                            "日本    1 µs  a\n"
                            "e\u0301     100 ms\n");
}
END_TEST

START_TEST(wide_tables_fold_and_repeat_their_keys)
{
    static const char *const titles[] = {"m", "alpha", "bravo", "gamma", "delta"};
    gt_table table = {.key_columns = 1};
    for (size_t i = 0; i < GT_COUNT(titles); i++)
        gt_table_column(&table, titles[i], GT_RIGHT);
    for (int i = 0; i < 5; i++)
        gt_table_cell(&table, GT_PLAIN, "%d", i);
    screen.columns = 24;
    gt_table_finish(&table, &screen);
    ck_assert_str_eq(shown,
                     "m  alpha  bravo\n0      1      2\n\nm  gamma  delta\n0      3      4\n");
}
END_TEST

START_TEST(figures_carry_units)
{
    ck_assert_str_eq(gt_kernel_time(7.25).text, "7.250 µs");
    ck_assert_str_eq(gt_kernel_time(999.99).text, "1.000 ms");
    ck_assert_str_eq(gt_kernel_time(2.5e7).text, "25.00 s");
    ck_assert_str_eq(gt_kernel_time(NAN).text, "");
    ck_assert_str_eq(gt_time_span(59.7).text, "1m 00s");
    ck_assert_str_eq(gt_time_span(7830).text, "2h 10m");
    ck_assert_str_eq(gt_time_ago(1000, 1310).text, "5m ago");
    ck_assert_str_eq(gt_time_ago(1000, 990).text, "just now");
    ck_assert_str_eq(gt_gain(110, 100).text, "+10.0%");
    ck_assert_str_eq(gt_gain(99.999, 100).text, "0.0%");
    ck_assert_str_eq(gt_gain(250, 100).text, "2.50x");
    ck_assert_str_eq(gt_gain(1, 0).text, "");
    ck_assert_str_eq(gt_byte_size(150754820096).text, "140.4 GiB");
}
END_TEST

START_TEST(progress_stays_on_one_line_of_a_terminal)
{
    gt_progress progress = {"Job 3", 0.5, 95, "a detail that is far too long for this screen"};
    gt_progress_draw(&screen, &progress);
    ck_assert_str_eq(shown, "");
    screen.terminal = true;
    setenv("COLUMNS", "50", 1);
    gt_progress_draw(&screen, &progress);
    ck_assert_str_eq(shown, "\rJob 3 [######......]  50%  1m 35s left  a detail\033[K");
}
END_TEST

static cJSON *result_with_many_parameters(int tokens)
{
    cJSON *result = cJSON_Parse(
        "{\"shape\": {\"hidden\": 4096}, \"config\": {\"swizzle\": true}, \"trials\": 19,"
        " \"outcome\": \"replaced\", \"before_us\": 412.0, \"after_us\": 371.5,"
        " \"limit_share\": 0.81, \"failures\": {\"wrong\": 2}, \"notes\": [\"at its max\"]}");
    cJSON_AddNumberToObject(cJSON_GetObjectItem(result, "shape"), "tokens", tokens);
    for (int i = 0; i < 14; i++) {
        char name[32];
        snprintf(name, sizeof name, "down_block_%d", i);
        cJSON_AddNumberToObject(cJSON_GetObjectItem(result, "config"), name, tokens + i);
    }
    return result;
}

START_TEST(a_report_says_shared_things_once_and_fits)
{
    cJSON *job = cJSON_Parse(
        "{\"id\": 3, \"op\": \"moe\", \"target\": \"H200\", \"state\": \"failed\", \"trials\": 38,"
        " \"elapsed_s\": 12, \"shapes_total\": 4, \"results\": [{\"outcome\": \"failed\","
        " \"shape\": {\"hidden\": 4096, \"tokens\": 1}, \"config\": null, \"error\": \"no "
        "memory\"}]}");
    cJSON_AddItemToArray(cJSON_GetObjectItem(job, "results"), result_with_many_parameters(16));
    cJSON_AddItemToArray(cJSON_GetObjectItem(job, "results"), result_with_many_parameters(256));
    gt_print_job_report(&screen, job, NULL, true);
    cJSON_Delete(job);

    static const char *const expected[] = {
        "Job 3: moe on H200\nAll shapes: hidden=4096\n",
        "    16  412.0 µs  371.5 µs  +10.9%       81%      19  replaced\n",
        "All configs: swizzle=true\n",
        "down_block_13\n",
        "Failed: tokens=1: no memory\n",
        "Note:   tokens=16, tokens=256: at its max\n",
        "4 gave wrong output",
        "Job failed: 2 replaced, 1 failed, 1 not tuned; geomean gain +10.9%; 38 trials in 12s.\n"};
    for (size_t i = 0; i < GT_COUNT(expected); i++)
        ck_assert_msg(strstr(shown, expected[i]), "no '%s' in\n%s", expected[i], shown);
    ck_assert_int_le(widest_line(), 100);
}
END_TEST

Suite *test_suite(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    TCase *tests = tcase_create("view");
    tcase_add_checked_fixture(tests, open_screen, close_screen);
    tcase_add_test(tests, outside_text_cannot_steer_the_terminal);
    tcase_add_test(tests, tables_align_by_width_and_drop_empty_columns);
    tcase_add_test(tests, wide_tables_fold_and_repeat_their_keys);
    tcase_add_test(tests, figures_carry_units);
    tcase_add_test(tests, progress_stays_on_one_line_of_a_terminal);
    tcase_add_test(tests, a_report_says_shared_things_once_and_fits);
    Suite *suite = suite_create("tunectl view");
    suite_add_tcase(suite, tests);
    return suite;
}
