#include "daemon/runners/standby.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

enum { KEPT_OUTPUT = 1 << 14 };

struct gt_standby {
    gt_runner_setup setup;
    gt_runner *runner;
    void (*on_closed)(void *context);
    void *context;
    size_t output_count;
    char output[KEPT_OUTPUT];
};

static void on_started(void *context)
{
    (void)context;
}

static void keep_output(void *context, const char *bytes, size_t count)
{
    gt_standby *standby = context;
    size_t room = KEPT_OUTPUT - standby->output_count;
    size_t kept = count < room ? count : room;
    memcpy(standby->output + standby->output_count, bytes, kept);
    standby->output_count += kept;
}

static void finish(void *context)
{
    gt_standby *standby = context;
    standby->on_closed(standby->context);
    free(standby);
}

gt_standby *gt_standby_start(const gt_runner_setup *setup, const char *visible_devices)
{
    gt_standby *standby = gt_alloc(sizeof *standby);
    standby->on_closed = setup->on_closed;
    standby->context = setup->context;
    standby->setup = *setup;
    standby->setup.context = standby;
    standby->setup.on_started = on_started;
    standby->setup.on_output = keep_output;
    standby->setup.on_closed = finish;
    standby->runner = gt_runner_start(&standby->setup, visible_devices);
    return standby;
}

void gt_standby_freeze(gt_standby *standby, bool frozen)
{
    gt_runner_freeze(standby->runner, frozen);
}

void gt_standby_kill(gt_standby *standby)
{
    gt_runner_kill(standby->runner);
}

gt_runner *gt_standby_hand_over(gt_standby *standby, const gt_runner_setup *setup)
{
    gt_runner *runner = standby->runner;
    if (!gt_runner_pid(runner)) {
        gt_runner_kill(runner);
        return NULL;
    }
    gt_runner_freeze(runner, false);
    setup->on_output(setup->context, standby->output, standby->output_count);
    gt_runner_move(runner, setup);
    return runner;
}
