#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/json_file.h"
#include "client/tunectl/tables/moe_name.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

static unsigned pick(uint64_t *state, unsigned count)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (unsigned)(*state >> 33) % count;
}

static gt_moe_name random_name(uint64_t *state)
{
    static const char *const devices[] = {"NVIDIA_H20-3e", "Intel(R)_Arc(TM)", "X"};
    static const char *const dtypes[] = {"", "fp8_w8a8", "int4_w4a16"};
    gt_moe_name name = {0};
    name.experts = 1 + pick(state, 512);
    name.intermediate = 1 + pick(state, 20000);
    gt_copy(name.device, sizeof name.device, devices[pick(state, 3)]);
    gt_copy(name.dtype, sizeof name.dtype, dtypes[pick(state, 3)]);
    gt_copy(name.backend, sizeof name.backend, pick(state, 2) ? "flydsl" : "");
    name.block_n = (int64_t)64 * pick(state, 3);
    name.block_k = name.block_n ? 32 << pick(state, 3) : 0;
    name.per_channel = pick(state, 2);
    name.down = pick(state, 2);
    return name;
}

START_TEST(sources_read_back_as_they_were_printed)
{
    uint64_t state = 1;
    for (int i = 0; i < 2000; i++) {
        gt_moe_name name = random_name(&state), read;
        bool sglang = pick(&state, 2);
        int64_t triton = sglang ? 3000000 + pick(&state, 20000) : 0, read_triton = -1;
        char *source = gt_moe_source_print(&name, sglang, triton);
        ck_assert(!gt_moe_source_parse(source, !sglang, &read, &read_triton));
        ck_assert_msg(gt_moe_source_parse(source, sglang, &read, &read_triton), "%s", source);
        char *again = gt_moe_source_print(&read, sglang, read_triton);
        ck_assert_str_eq(again, source);
        free(again);
        free(source);
    }
}
END_TEST

/* Names come back from the database as paths to write. */
START_TEST(no_damaged_name_leaves_its_folder)
{
    static const char noise[] = "/,=[]%2F. _\n";
    uint64_t state = 2;
    int accepted = 0;
    for (int i = 0; i < 20000; i++) {
        gt_moe_name name = random_name(&state);
        char *text = gt_moe_name_print(&name, false);
        text[pick(&state, (unsigned)strlen(text))] = noise[pick(&state, sizeof noise - 1)];
        if (gt_moe_name_parse(text, &name, NULL)) {
            char *printed = gt_moe_name_print(&name, false);
            ck_assert_msg(!strpbrk(printed, "/\n "), "%s", printed);
            free(printed);
            accepted++;
        }
        free(text);
    }
    ck_assert_int_gt(accepted, 100);
    ck_assert(!gt_moe_name_parse("E=1,N=1,device_name=..%2Fx.json", &(gt_moe_name){0}, NULL));
}
END_TEST

START_TEST(devices_are_spelled_as_each_engine_does)
{
    static const char *const cases[][3] = {
        {"NVIDIA H100 80GB HBM3", "NVIDIA_H100_80GB_HBM3", "NVIDIA_H100_80GB_HBM3"},
        {"NVIDIA H200 NVL", "NVIDIA_H200", "NVIDIA_H200_NVL"},
        {"NVIDIA GH200 480GB", "NVIDIA_GH200_480GB", "NVIDIA_GH200_480GB"},
        {"A  B", "A_B", "A__B"},
        {"AMD Instinct MI250X / MI250", "AMD_Instinct_MI250X_MI250", NULL},
    };
    for (size_t i = 0; i < 2 * GT_COUNT(cases); i++) {
        char device[GT_DEVICE_NAME_SIZE];
        const char *expected = cases[i / 2][1 + i % 2];
        ck_assert_int_eq(gt_moe_device(cases[i / 2][0], i % 2, device), expected != NULL);
        if (expected)
            ck_assert_str_eq(device, expected);
    }
}
END_TEST

START_TEST(values_are_found_on_their_lines)
{
    char text[] = "\n{\"a\": [], \"b,[\\\"{\": {},\n \"c\": [1,\n\n {\"d\": \"}\"}],\n\"e\": 2}";
    gt_json_file file = {"f", text, gt_json_parse(text, strlen(text), NULL)};
    const cJSON *list = gt_json_get(file.root, "c");
    ck_assert_int_eq(gt_json_line(text, file.root, file.root), 2);
    ck_assert_int_eq(gt_json_line(text, file.root, list->child), 3);
    ck_assert_int_eq(gt_json_line(text, file.root, list->child->next->child), 5);
    ck_assert_int_eq(gt_json_line(text, file.root, gt_json_get(file.root, "e")), 6);
    cJSON_Delete(file.root);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("formats");
    tcase_add_test(tests, sources_read_back_as_they_were_printed);
    tcase_add_test(tests, no_damaged_name_leaves_its_folder);
    tcase_add_test(tests, devices_are_spelled_as_each_engine_does);
    tcase_add_test(tests, values_are_found_on_their_lines);
    Suite *suite = suite_create("tunectl formats");
    suite_add_tcase(suite, tests);
    return suite;
}
