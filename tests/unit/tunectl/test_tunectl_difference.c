#include <math.h>
#include <stdlib.h>

#include "client/tunectl/compare/difference.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

enum { TRIES = 4000 };

typedef struct {
    int rounds, repeats;
    double of_starts, of_repeats; /* deviations */
} scatter;

static const scatter scatters[] = {
    {2, 3, 0.01, 0.002}, {2, 2, 0, 0.01}, {3, 3, 0.01, 0.01}, {20, 2, 0.01, 0}, {1, 5, 0, 0.01},
};

static double normal(unsigned short state[3])
{
    double radius = sqrt(-2 * log(1 - erand48(state)));
    return radius * cos(2 * M_PI * erand48(state));
}

static double share_significant(const scatter *noise, double ratio)
{
    unsigned short state[3] = {1, 2, 3};
    static gt_side_samples sides[2];
    int significant = 0;
    for (int i = 0; i < TRIES; i++) {
        for (int side = 0; side < 2; side++) {
            sides[side].rounds = noise->rounds;
            sides[side].repeats = noise->repeats;
            for (int round = 0; round < noise->rounds; round++) {
                double start = (side ? ratio : 1) * (1 + noise->of_starts * normal(state));
                for (int repeat = 0; repeat < noise->repeats; repeat++)
                    sides[side].values[round][repeat] =
                        start * (1 + noise->of_repeats * normal(state));
            }
        }
        significant += gt_difference_of(sides).significant;
    }
    return (double)significant / TRIES;
}

START_TEST(equal_sides_differ_one_time_in_twenty_at_most)
{
    ck_assert_double_lt(share_significant(&scatters[_i], 1), 0.06);
}
END_TEST

START_TEST(a_tenth_either_way_is_found)
{
    ck_assert_double_gt(share_significant(&scatters[_i], 1.1), 0.95);
    ck_assert_double_gt(share_significant(&scatters[_i], 0.9), 0.95);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("difference");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, equal_sides_differ_one_time_in_twenty_at_most, 0,
                        GT_COUNT(scatters));
    tcase_add_loop_test(tests, a_tenth_either_way_is_found, 0, GT_COUNT(scatters));
    Suite *suite = suite_create("tunectl difference");
    suite_add_tcase(suite, tests);
    return suite;
}
