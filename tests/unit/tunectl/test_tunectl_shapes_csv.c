#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/shapes_csv.h"
#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

/* "m=1 head_dim=2|m=3 head_dim=4", or the error. The caller frees it. */
static char *outcome(const char *text, const char *given_json)
{
    cJSON *axes = cJSON_Parse("{\"m\": {}, \"head_dim\": {},"
                              " \"dtype\": {\"values\": [\"bf16\"], \"default\": \"bf16\"}}");
    cJSON *given = cJSON_Parse(given_json);
    gt_shapes_file file;
    gt_error error;
    bool ok = gt_shapes_csv_parse("s.csv", text, axes, given, &file, &error);
    char *result = gt_format("%s", ok ? "" : error.message);
    for (const cJSON *shape = file.shapes->child; ok && shape; shape = shape->next) {
        char *words = gt_fields_words(shape, axes);
        gt_extend(&result, "|", "%s", words);
        free(words);
    }
    gt_shapes_file_free(&file);
    cJSON_Delete(given);
    cJSON_Delete(axes);
    return result;
}

static const char *const same_files[] = {
    "m,head_dim\n4096,64\n7,128\n",
    "HEAD DIM;M\n64;4096\n128;7",
    "m\thead-dim\t\n4096\t64\t\n\t\t\n\n7\t128\t\n",
    "m     HeadDim\n4096  64 \n  7   128\n",
    "Shapes for m, March\n\n\"m\" , \"head_dim\"\n\"4096\", \"64\"\n 7 ,128\n,\n",
    "sep=;\nm (rows);head_dim\n4096,0;64,00\n7,0;128\n",
    ",m,head_dim\n0,4096.0,64.0\n1,7.000,128.\n",
    "m,head_dim\n\"4,096\",'64\n# a remark, with a comma\n#9,9\nm,head_dim\n7,128\n",
    "```\n| m | head_dim |\n|---|--:|\n| 4096 | 64 |\n| 7 | 128 |\n```\n",
    "m;head_dim\n4.096;64\n7;128\n",
    "m;head_dim\n4\u00a0096;64\u00a0\n7;128\n",
    "# m,head_dim\n4.096000e+03,6.4E1\n7.0e+00,1.28e2\n",
    "note,m,head_dim,dtype\n\"two\nlines, \"\"quoted\"\"\",4096,64,\n#2,7,128\n",
};

START_TEST(saved_forms_read_alike)
{
    char *result = outcome(same_files[_i], "{}");
    ck_assert_str_eq(result, "m=4096 head_dim=64|m=7 head_dim=128");
    free(result);
}
END_TEST

static const char *const bad_files[][2] = {
    {"", "s.csv:1: the file is empty"},
    {"1,2\n3,4\n", "s.csv:1: no header found"},
    {"title\nm,head_dim\n", "s.csv:2: there are no shapes"},
    {"m,head_dim,M\n1,2,3\n", "s.csv:1: axis 'm' has two columns"},
    {"m,head_dim\n1,2\n\n3\n", "s.csv:4: no value for 'head_dim'"},
    {"m,head_dim\n,2\n", "s.csv:2: no value for 'm'"},
    {"m,head_dim\n4,096,2\n", "s.csv:2: '2' in column 3 has no title"},
    {"m,head_dim\n1.5,2\n", "s.csv:2: m: '1.5' is not a whole number"},
    {"m,head_dim\n4.096,2\n", "s.csv:2: m: '4.096' is not a whole number"},
    {"m;head_dim\n8.000;2\n", "s.csv:2: m: '8.000' could mean 8000 or 8"},
    {"m,head_dim\n1.64E+04,2\n", "s.csv:2: m: '1.64E+04' may have been rounded"},
    {"m,head_dim,x\n1,2,\"a\nb\"\n\"3,4\n", "s.csv:4: a quote is opened"},
    {"m,head_dim,type\n1,2,fp16\n", "s.csv:1: column 'type' is not an axis"},
    {"1,2\nm,head_dim\n3,4\n", "s.csv:1: this looks like a shape"},
};

START_TEST(bad_files_name_line_and_cause)
{
    char *result = outcome(bad_files[_i][0], "{}");
    ck_assert_msg(strstr(result, bad_files[_i][1]) == result, "%s", result);
    free(result);
}
END_TEST

START_TEST(command_line_axes_join_every_row)
{
    char *joined = outcome("m\n1\n2\n", "{\"head_dim\": \"8\"}");
    ck_assert_str_eq(joined, "m=1 head_dim=8|m=2 head_dim=8");
    char *clash = outcome("m\n1\n", "{\"M\": \"8\"}");
    ck_assert_ptr_nonnull(strstr(clash, "both a column and on the command line"));
    free(joined);
    free(clash);
}
END_TEST

START_TEST(a_spreadsheet_error_is_not_a_comment)
{
    char *result = outcome("m,head_dim\n#N/A,2\n", "{}");
    ck_assert_str_eq(result, "m=#N/A head_dim=2");
    free(result);
}
END_TEST

START_TEST(random_text_gives_shapes_or_a_located_error)
{
    static const char *const pieces[] = {"m",  "head_dim", ",",  ",",   ";", "\n",
                                         "\n", "\"",       "1",  "000", ".", "e",
                                         "-",  " ",        "\t", "#",   "é", "99999999999"};
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        char text[512] = "m,head_dim\n";
        for (int count = rand_r(&seed) % 30; count > 0; count--)
            gt_append(text, sizeof text, "%s", pieces[rand_r(&seed) % GT_COUNT(pieces)]);
        char *result = outcome(text, "{}");
        ck_assert_msg(strncmp(result, "m=", 2) == 0 || strncmp(result, "s.csv:", 6) == 0, "%s",
                      text);
        free(result);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("shapes");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, saved_forms_read_alike, 0, GT_COUNT(same_files));
    tcase_add_loop_test(tests, bad_files_name_line_and_cause, 0, GT_COUNT(bad_files));
    tcase_add_test(tests, command_line_axes_join_every_row);
    tcase_add_test(tests, a_spreadsheet_error_is_not_a_comment);
    tcase_add_test(tests, random_text_gives_shapes_or_a_located_error);
    Suite *suite = suite_create("tunectl shapes file");
    suite_add_tcase(suite, tests);
    return suite;
}
