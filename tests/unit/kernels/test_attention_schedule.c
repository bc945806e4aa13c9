#include <stdlib.h>

#include "kernels/ops/attention/schedule.h"
#include "tests/unit/support.h"

/* Counts each tile's visits, and gives the most causal work, in blocks, that one worker gets. */
static int run(const attention_schedule *schedule, int *visits)
{
    int most = 0;
    for (int worker = 0; worker < schedule->workers; worker++) {
        int work = 0;
        attention_place place;
        for (int turn = 0; attention_next(schedule, worker, &turn, &place);) {
            if (place.head < 0 || place.head >= schedule->heads || place.tile < 0 ||
                place.tile >= schedule->tiles)
                ck_abort_msg("tile %d of head %d does not exist", place.tile, place.head);
            visits[place.head * schedule->tiles + place.tile]++;
            work += place.tile + 1;
        }
        most = work > most ? work : most;
    }
    return most;
}

/* How much longer than the mean the busiest worker takes. Fails unless each tile is taken once. */
static double imbalance(attention_schedule schedule)
{
    int count = schedule.heads * schedule.tiles;
    int *visits = calloc(count, sizeof *visits);
    ck_assert_ptr_nonnull(visits);
    int most = run(&schedule, visits);
    int taken_once = 0;
    for (int i = 0; i < count; i++)
        taken_once += visits[i] == 1;
    free(visits);
    ck_assert_int_eq(taken_once, count);
    return most / (count * (schedule.tiles + 1) / 2.0 / schedule.workers);
}

START_TEST(every_tile_is_taken_once)
{
    uint64_t seed = 7;
    for (int i = 0; i < 2000; i++) {
        attention_schedule schedule;
        schedule.heads = (int)random_between(&seed, 1, 40);
        schedule.tiles = (int)random_between(&seed, 1, 30);
        schedule.paired_heads = (int)random_between(&seed, 0, schedule.heads);
        schedule.longest_first = (int)random_between(&seed, 0, 1);
        schedule.workers = (int)random_between(&seed, 1, 150);
        imbalance(schedule);
    }
}
END_TEST

START_TEST(pairs_are_equal_for_even_and_odd_counts_of_tiles)
{
    ck_assert(imbalance((attention_schedule){
                  .heads = 12, .tiles = _i, .paired_heads = 12, .workers = 3 * _i}) == 1);
}
END_TEST

START_TEST(a_taper_makes_up_for_an_unfinished_wave)
{
    attention_schedule schedule = {
        .heads = 17, .tiles = 128, .paired_heads = 17, .longest_first = 1, .workers = 132};
    ck_assert_double_gt(imbalance(schedule), 1.09);
    schedule.paired_heads -= 2;
    ck_assert_double_lt(imbalance(schedule), 1.01);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("attention_schedule");
    TCase *tests = add_case(suite, "schedule");
    tcase_add_test(tests, every_tile_is_taken_once);
    tcase_add_loop_test(tests, pairs_are_equal_for_even_and_odd_counts_of_tiles, 1, 8);
    tcase_add_test(tests, a_taper_makes_up_for_an_unfinished_wave);
    return suite;
}
