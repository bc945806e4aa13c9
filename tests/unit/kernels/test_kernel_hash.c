/* Which changes to the real sources withhold an op's winners. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/compile.h"
#include "kernels/cuda/gpu.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

enum { MAX_FILES = 512 };

#define MOE "kernels/ops/fused_moe/"
#define GEMM "kernels/ops/gemm_add/"

static bool edit_changes_hash(const char *name, const char *folder)
{
    gt_embedded_file files[MAX_FILES] = {0};
    char *edited = NULL;
    for (int i = 0; gt_kernel_sources[i].name; i++) {
        files[i] = gt_kernel_sources[i];
        if (strcmp(files[i].name, name) == 0) {
            ck_assert_int_gt(asprintf(&edited, "%sint more;\n", files[i].text), 0);
            files[i].text = edited;
        }
    }
    ck_assert_msg(edited, "%s is not embedded", name);
    bool changed = gt_kernel_hash(files, folder) != gt_kernel_hash(gt_kernel_sources, folder);
    free(edited);
    return changed;
}

static const struct {
    const char *file;
    bool moe, gemm;
} edits[] = {
    {"kernels/device/wgmma_int8.cuh", false, true},
    {"kernels/device/basics.cuh", true, true},
    {"kernels/cuda/operands.c", true, true},
    {"kernels/cuda/operands.h", true, true},
    {"kernels/cuda/launch.c", true, true},
    {"kernels/harness/timer.cu", false, false},
    {MOE "launch.c", true, false},
    {MOE "arguments.h", true, false},
    {MOE "product_wgmma.cu", true, false},
    {MOE "problem/reference.cu", false, false},
    {GEMM "cublaslt.c", false, true},
};

START_TEST(an_edit_changes_the_hash_of_the_ops_that_use_the_file)
{
    ck_assert_int_eq(edit_changes_hash(edits[_i].file, MOE), edits[_i].moe);
    ck_assert_int_eq(edit_changes_hash(edits[_i].file, GEMM), edits[_i].gemm);
}
END_TEST

START_TEST(moving_and_renaming_files_changes_nothing)
{
    const gt_embedded_file before[] = {
        {"a/kernel.cu", "#include \"d/one.cuh\"\n#include \"d/two.cuh\"\nkernel\n"},
        {"a/launch.c", "#include \"elsewhere.h\"\n#define FOLDER \"a/\"\nlaunch\n"},
        {"d/one.cuh", "#include \"d/two.cuh\"\none\n"},
        {"d/two.cuh", "#include \"d/one.cuh\"\ntwo"},
        {0}};
    gt_embedded_file after[] = {
        {"x/first.cuh", "#include \"y/second.cuh\"\ntwo"},
        {"y/second.cuh", "#include \"x/first.cuh\"\none\n"},
        {"ops/b/host.c", "#include \"moved.h\"\n#define FOLDER \"ops/b/\"\nlaunch\n"},
        {"ops/b/main.cu", "#include \"x/first.cuh\"\n#include \"y/second.cuh\"\nkernel\n"},
        {0}};
    ck_assert_uint_eq(gt_kernel_hash(before, "a/"), gt_kernel_hash(after, "ops/b/"));
    after[3].text = "kernel\n";
    ck_assert_uint_ne(gt_kernel_hash(before, "a/"), gt_kernel_hash(after, "ops/b/"));
}
END_TEST

START_TEST(an_architecture_gives_its_shared_memory)
{
    static const struct {
        const char *arch;
        int kib;
    } known[] = {{"sm_80", 163},  {"sm_86", 99},  {"sm_87", 163}, {"sm_90a", 227},
                 {"sm_103", 227}, {"sm_120", 99}, {"sm_999", 227}};
    for (size_t i = 0; i < GT_COUNT(known); i++) {
        gt_gpu gpu;
        ck_assert_int_eq(gt_gpu_from_arch(known[i].arch, &gpu, NULL), GT_WHY_NONE);
        ck_assert_int_eq(gpu.shared_limit / 1024, known[i].kib);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("kernel_hash");
    TCase *tests = tcase_create("built_in");
    tcase_add_loop_test(tests, an_edit_changes_the_hash_of_the_ops_that_use_the_file, 0,
                        GT_COUNT(edits));
    tcase_add_test(tests, moving_and_renaming_files_changes_nothing);
    tcase_add_test(tests, an_architecture_gives_its_shared_memory);
    suite_add_tcase(suite, tests);
    return suite;
}
