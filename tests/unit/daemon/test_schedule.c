#include "daemon/queue/assign.h"
#include "daemon/queue/contention.h"
#include "tests/unit/suite.h"
#include "tests/unit/support.h"

enum { SLOTS = 8, ROUNDS = 2000, RUNNER = 4999999, HOST_PID = 5000000 };

static const char *const KINDS[] = {"H100", "H200"};
static const gt_slot IDLE = {.name = "H100", .memory_bytes = 80, .free_bytes = 80, .current = true};

static bool one_in(uint64_t *seed, int n)
{
    return random_between(seed, 1, n) == 1;
}

static gt_slot random_slot(uint64_t *seed)
{
    gt_slot slot = IDLE;
    slot.name = KINDS[one_in(seed, 2)];
    slot.taken = one_in(seed, 4);
    slot.current = !one_in(seed, 8);
    slot.busy = one_in(seed, 4);
    slot.locked = one_in(seed, 8);
    slot.free_bytes = (double)random_between(seed, -1, 80);
    return slot;
}

static bool usable(const gt_slot *slot, const gt_need *need)
{
    return !slot->taken && (need->lockless || !slot->locked) && slot->current &&
           (need->share || !slot->busy) &&
           (slot->free_bytes < 0 || slot->free_bytes >= need->memory_bytes);
}

START_TEST(a_job_starts_exactly_when_enough_devices_of_one_kind_are_usable)
{
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        gt_need need = {.kind = GT_DEVICE_GPU, .count = (int)random_between(&seed, 1, 3)};
        need.memory_bytes = (double)random_between(&seed, 0, 40);
        need.share = one_in(&seed, 2);
        need.lockless = need.share && one_in(&seed, 2);
        gt_device_set reserved = (gt_device_set)1 << random_between(&seed, 0, SLOTS);
        gt_slot slots[SLOTS];
        gt_device_set ready[2] = {0};
        for (int i = 0; i < SLOTS; i++) {
            slots[i] = random_slot(&seed);
            if (usable(&slots[i], &need) && !gt_device_in(reserved, i))
                ready[slots[i].name == KINDS[1]] |= (gt_device_set)1 << i;
        }
        gt_placement got = gt_place(slots, SLOTS, reserved, &need);
        bool possible = __builtin_popcountll(ready[0]) >= need.count ||
                        __builtin_popcountll(ready[1]) >= need.count;
        ck_assert_int_eq(got.wait == GT_WAIT_NONE, possible);
        if (possible) {
            ck_assert_int_eq(__builtin_popcountll(got.devices), need.count);
            ck_assert(!(got.devices & ~ready[0]) || !(got.devices & ~ready[1]));
        }
    }
}
END_TEST

START_TEST(a_job_for_two_gpus_keeps_the_free_one_from_later_jobs)
{
    gt_slot slots[] = {IDLE, IDLE};
    slots[0].taken = true;
    gt_placement pair = gt_place(slots, 2, 0, &(gt_need){.count = 2});
    ck_assert_int_eq(pair.wait, GT_WAIT_TURN);
    ck_assert_int_eq(gt_place(slots, 2, pair.devices, &(gt_need){.count = 1}).wait, GT_WAIT_TURN);
}
END_TEST

START_TEST(a_sharing_job_prefers_a_quiet_gpu_and_a_resumed_one_keeps_its_kind)
{
    gt_slot slots[] = {IDLE, IDLE, IDLE};
    slots[0].busy = true;
    slots[2].name = "H200";
    ck_assert_uint_eq(gt_place(slots, 3, 0, &(gt_need){.count = 1, .share = true}).devices, 2);
    ck_assert_uint_eq(gt_place(slots, 3, 0, &(gt_need){.count = 1, .name = "H200"}).devices, 4);
    ck_assert_int_eq(gt_place(slots, 3, 0, &(gt_need){.count = 3}).wait, GT_WAIT_IMPOSSIBLE);
}
END_TEST

START_TEST(contention_that_twice_leaves_with_the_runner_is_not_mistaken_again)
{
    bool leaves = _i == 1;
    gt_devices devices = {.count = 1, .gpu_count = 1};
    gt_gpu_state *state = &devices.items[0].state;
    gt_job job = {.contention.hidden = 1};
    gt_part part = {.job = &job, .devices = 1};
    *state = (gt_gpu_state){.process_count = 2, .processes = {HOST_PID, HOST_PID + 1}};
    for (int time = 0; time < 2; time++) {
        ck_assert(!gt_contention_check(&part, RUNNER, &devices));
        ck_assert(gt_contention_check(&part, RUNNER, &devices));
        state->process_count = leaves || time == 0 ? 0 : 1;
        gt_contention_learn(&job, &devices);
        part.contended_readings = 0;
        state->process_count = 2;
    }
    ck_assert(!gt_contention_check(&part, RUNNER, &devices));
    ck_assert_int_eq(gt_contention_check(&part, RUNNER, &devices), !leaves);
}
END_TEST

START_TEST(memory_that_leaves_with_the_runner_is_not_mistaken_again)
{
    bool leaves = _i == 1;
    gt_devices devices = {.count = 1, .gpu_count = 1};
    gt_gpu_state *state = &devices.items[0].state;
    gt_job job = {.need.memory_bytes = 50};
    gt_part part = {.job = &job, .devices = 1};
    state->free_bytes = 20;
    ck_assert(!gt_contention_check(&part, RUNNER, &devices));
    ck_assert(gt_contention_check(&part, RUNNER, &devices));

    state->free_bytes = leaves ? 80 : 30;
    gt_contention_learn(&job, &devices);
    state->free_bytes = 20;
    ck_assert_int_eq(gt_contention_check(&part, RUNNER, &devices), !leaves);
}
END_TEST

START_TEST(parts_get_distinct_usable_devices_of_one_kind)
{
    uint64_t seed = 3;
    for (int round = 0; round < ROUNDS; round++) {
        gt_slot slots[SLOTS];
        for (int i = 0; i < SLOTS; i++)
            slots[i] = random_slot(&seed);
        gt_need need = {.count = (int)random_between(&seed, 1, 2), .memory_bytes = 10};
        int most = (int)random_between(&seed, 1, SLOTS);
        gt_assignment got = gt_assign(slots, SLOTS, 0, &need, most);
        ck_assert(got.count <= most && (got.count > 0) == (got.wait == GT_WAIT_NONE));
        gt_device_set all = 0;
        for (int i = 0; i < got.count; i++)
            all |= got.parts[i];
        ck_assert(__builtin_popcountll(all) == got.count * need.count);
        for (int i = 0; i < SLOTS; i++)
            ck_assert(!gt_device_in(all, i) || (usable(&slots[i], &need) &&
                                                slots[i].name == slots[__builtin_ctzll(all)].name));
    }
}
END_TEST

START_TEST(workers_are_shared_and_no_job_goes_without)
{
    ck_assert_int_eq(gt_compile_share(15, 1), 15);
    ck_assert_int_eq(gt_compile_share(15, 4), 3);
    ck_assert_int_eq(gt_compile_share(3, 8), 1);
    ck_assert_int_eq(gt_compile_share(0, 8), 0);
}
END_TEST

START_TEST(a_finished_job_stays_finished_and_only_a_running_one_gets_done)
{
    for (gt_job_state from = GT_JOB_QUEUED; from <= GT_JOB_CANCELLED; from++) {
        bool pending = from == GT_JOB_QUEUED || from == GT_JOB_RUNNING;
        ck_assert_int_eq(gt_job_name_final(gt_job_state_name(from)), !pending);
        ck_assert_int_eq(gt_job_may_move(from, GT_JOB_CANCELLED), pending);
        ck_assert_int_eq(gt_job_may_move(from, GT_JOB_DONE), from == GT_JOB_RUNNING);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("schedule");
    TCase *rules = add_case(suite, "rules");
    tcase_add_test(rules, a_job_starts_exactly_when_enough_devices_of_one_kind_are_usable);
    tcase_add_test(rules, a_job_for_two_gpus_keeps_the_free_one_from_later_jobs);
    tcase_add_test(rules, a_sharing_job_prefers_a_quiet_gpu_and_a_resumed_one_keeps_its_kind);
    tcase_add_loop_test(rules, contention_that_twice_leaves_with_the_runner_is_not_mistaken_again,
                        0, 2);
    tcase_add_loop_test(rules, memory_that_leaves_with_the_runner_is_not_mistaken_again, 0, 2);
    tcase_add_test(rules, parts_get_distinct_usable_devices_of_one_kind);
    tcase_add_test(rules, workers_are_shared_and_no_job_goes_without);
    tcase_add_test(rules, a_finished_job_stays_finished_and_only_a_running_one_gets_done);
    return suite;
}
