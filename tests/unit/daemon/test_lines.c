#include <stdlib.h>
#include <string.h>

#include "daemon/base/lines.h"
#include "tests/unit/suite.h"
#include "tests/unit/support.h"

enum { LINES = 12 };

static size_t random_length(uint64_t *seed)
{
    if (random_between(seed, 0, 2) > 0)
        return (size_t)random_between(seed, 1, 200);
    return GT_MAX_LINE + (size_t)random_between(seed, 0, 4) * 40000 - 40000;
}

static void expect_line(gt_line_status status, const char *line, size_t length, int index,
                        size_t written)
{
    ck_assert_int_eq(status, written > GT_MAX_LINE ? GT_LINE_TOO_LONG : GT_LINE_READY);
    if (status == GT_LINE_READY) {
        ck_assert_uint_eq(length, written);
        ck_assert(line[0] == 'a' + index && line[length - 1] == 'a' + index);
    }
}

START_TEST(lines_do_not_depend_on_how_the_stream_is_cut)
{
    uint64_t seed = (uint64_t)_i;
    size_t lengths[LINES];
    char *stream = malloc((size_t)LINES * 2 * GT_MAX_LINE);
    ck_assert_ptr_nonnull(stream);
    size_t size = 0;
    for (int i = 0; i < LINES; i++) {
        lengths[i] = random_length(&seed);
        memset(stream + size, 'a' + i, lengths[i]);
        size += lengths[i];
        for (const char *end = i % 3 ? "\n" : "\n \r\n\n"; *end; end++)
            stream[size++] = *end;
    }

    gt_lines lines = {0};
    int seen = 0;
    for (size_t at = 0; at < size;) {
        size_t count = (size_t)random_between(&seed, 1, _i % 2 ? 65536 : 300);
        count = count < size - at ? count : size - at;
        gt_lines_add(&lines, stream + at, count);
        at += count;
        const char *line = NULL;
        size_t length = 0;
        for (gt_line_status status; (status = gt_lines_next(&lines, &line, &length)); seen++) {
            ck_assert_int_lt(seen, LINES);
            expect_line(status, line, length, seen, lengths[seen]);
        }
        if (lines.capacity > (size_t)2 * GT_MAX_LINE)
            ck_abort_msg("the buffer grew to %zu bytes", lines.capacity);
    }
    ck_assert_int_eq(seen, LINES);
    ck_assert_ptr_null(lines.data);
    free(stream);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lines");
    tcase_add_loop_test(add_case(suite, "framing"), lines_do_not_depend_on_how_the_stream_is_cut, 0,
                        20);
    return suite;
}
