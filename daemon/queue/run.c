#include "daemon/queue/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"
#include "daemon/jobs/recorder_tasks.h"
#include "daemon/queue/failover.h"
#include "daemon/runners/compilers.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum {
    MAX_LOSSES = 24, /* of the runner, with no candidate getting through in between */
    MAX_HELLO_FAILURES = 3,
    MAX_PASSED_CHECKS = 1024, /* by one process. Triton, for one, never unloads a kernel */
};

struct gt_run {
    gt_node *node;
    gt_job *job;
    gt_part *part;
    const gt_run_hooks *hooks;
    const gt_device *device; /* the first of the part's */
    gt_recorder_tasks tasks;
    gt_recorder *recorder; /* the one in `tasks` */
    gt_runner_setup setup;
    gt_compilers compilers;
    gt_worker *tuner_thread;
    int holds; /* processes and tasks that still point here */

    gt_runner *runner;
    bool introduced; /* the first hello has come */
    bool greeted;    /* this runner's has */
    bool just_failed;
    bool timing_cpu;
    int passed_checks; /* by this runner */
    int losses;
    int hello_failures;

    bool tuner_ready;
    bool awaits_store; /* before the tuner's next turn */
    int open_readings; /* of the GPUs, which the tuner waits for */
    gt_turn *inbox;    /* what the tuner has yet to hear */
    gt_turn *turn;     /* the one that it is taking */
    bool step_open;
    gt_step_kind step;
    cJSON *unsent; /* the open step's request, while the runner starts */

    bool ending;
    gt_run_end end;
    gt_error message;
};

static void pump(gt_run *run);
static void start_runner(gt_run *run);

static void hold(void *context)
{
    gt_run *run = context;
    run->holds++;
}

static void release(void *context)
{
    gt_run *run = context;
    if (--run->holds > 0)
        return;
    gt_worker_stop(run->tuner_thread);
    gt_recorder_close(run->recorder);
    gt_turn_free(run->inbox);
    cJSON_Delete(run->unsent);
    run->hooks->on_end(run->hooks->context, run->part, run->end, run->message.message);
    free(run);
}

static void set_cpu_timing(gt_run *run, bool timing)
{
    if (run->timing_cpu != timing)
        run->hooks->on_cpu_timing(run->hooks->context, timing);
    run->timing_cpu = timing;
}

/* A failure overrides an earlier outcome, since a last write may yet go wrong. */
static void end(gt_run *run, gt_run_end outcome, const char *message)
{
    if (!run->ending || (outcome == GT_RUN_FAILED && run->end != GT_RUN_FAILED)) {
        run->end = outcome;
        gt_error_set(&run->message, "%s", message);
    }
    run->ending = run->part->stopping = true;
    set_cpu_timing(run, false);
    if (run->runner)
        gt_runner_close(run->runner);
    run->runner = NULL;
    gt_compilers_close(&run->compilers);
}

static void on_output(void *context, const char *bytes, size_t count)
{
    gt_run *run = context;
    gt_recorder_tasks_log(&run->tasks, bytes, count);
}

static bool got_through(const gt_findings *findings)
{
    for (int i = 0; i < findings->trial_count; i++)
        if (findings->trials[i].why == GT_WHY_NONE)
            return true;
    return findings->verdict_count > 0;
}

static void replace_runner(gt_run *run, const char *cause)
{
    if (++run->losses < MAX_LOSSES) {
        gt_runner_close(run->runner);
        start_runner(run);
        return;
    }
    gt_error error;
    gt_error_set(&error, "the runner keeps dying (%d times in a row): %s", run->losses, cause);
    end(run, GT_RUN_FAILED, error.message);
}

static void take_note(gt_job *job, const char *note)
{
    if (*note) {
        gt_copy(job->runner_note, sizeof job->runner_note, note);
        gt_utf8_repair(job->runner_note);
    }
}

static gt_parsed_reply *parse_answer(const gt_run *run, const gt_answer *answer)
{
    gt_parsed_reply *parsed = gt_alloc(sizeof *parsed);
    if (answer->why == GT_WHY_NONE) {
        gt_read_reply(run->step, answer->reply, parsed);
        take_note(run->job, gt_json_text(answer->reply, "note", ""));
    } else {
        gt_error_set(&parsed->message, "%s", answer->message);
        parsed->reply.why = answer->why;
        parsed->reply.message = parsed->message.message;
    }
    parsed->reply.runner_lost = answer->lost;
    if (parsed->reply.temperature_c == 0)
        parsed->reply.temperature_c = run->device->state.temperature_c;
    return parsed;
}

static void on_gpus_read(void *data)
{
    gt_run *run = data;
    run->open_readings--;
    if (gt_devices_lost(&run->node->devices, run->part->devices))
        gt_run_interrupt(run);
    pump(run);
    release(run);
}

/* Every config fails on a GPU that is lost, so the tuner hears of none before that is ruled out. */
static void rule_out_lost_gpu(gt_run *run, gt_why why)
{
    if (run->device->kind != GT_DEVICE_GPU || why == GT_WHY_NONE || why == GT_WHY_INVALID)
        return;
    run->open_readings++;
    hold(run);
    gt_devices_read(&run->node->devices, on_gpus_read, run);
}

static void on_step_answer(void *owner, const gt_answer *answer)
{
    gt_run *run = owner;
    set_cpu_timing(run, false);
    run->step_open = false;
    /* A runner may exit right after reporting a failure. The next config is not to blame. */
    if (run->just_failed && answer->why == GT_WHY_CRASH && answer->lost)
        run->inbox->runner_lost = true;
    else
        run->inbox->reply = parse_answer(run, answer);
    run->just_failed = answer->why != GT_WHY_NONE && answer->why != GT_WHY_INVALID;
    run->passed_checks += run->step == GT_STEP_CHECK && answer->why == GT_WHY_NONE;
    rule_out_lost_gpu(run, answer->why);
    if (answer->lost)
        replace_runner(run, answer->message);
    pump(run);
}

static void on_retired(void *owner, const gt_answer *answer)
{
    gt_run *run = owner;
    run->step_open = false;
    run->inbox->runner_lost = true;
    replace_runner(run, answer->message);
    pump(run);
}

/* The tuner asked for it, so it is no loss. */
static void on_restarted(void *owner, const gt_answer *answer)
{
    (void)answer;
    gt_run *run = owner;
    run->step_open = false;
    run->inbox->reply = gt_alloc(sizeof *run->inbox->reply);
    gt_runner_close(run->runner);
    start_runner(run);
    pump(run);
}

static void send_step(gt_run *run)
{
    if (!run->unsent || !run->greeted || run->ending)
        return;
    bool restart = run->step == GT_STEP_RESTART;
    if (restart || (run->step == GT_STEP_CHECK && run->passed_checks >= MAX_PASSED_CHECKS)) {
        cJSON_Delete(run->unsent);
        run->unsent = NULL;
        gt_runner_retire(run->runner, restart ? on_restarted : on_retired, run);
        return;
    }
    run->just_failed |= !gt_runner_pid(run->runner); /* it ended between two requests */
    set_cpu_timing(run, run->device->kind == GT_DEVICE_CPU && run->step == GT_STEP_MEASURE);
    gt_runner_ask(run->runner, run->unsent, on_step_answer, run);
    run->unsent = NULL;
}

static void on_compiled(void *owner, const gt_compiled *compiled)
{
    gt_run *run = owner;
    run->inbox->compiled[run->inbox->compiled_count++] = *compiled;
    pump(run);
}

static void take_turn(void *data)
{
    gt_run *run = data;
    gt_turn_take(run->turn, run->recorder->tuner, run->recorder->entry->op,
                 run->recorder->hello.arch);
}

/* No duel is half done there, so stopping wastes nothing. */
static bool between_shapes(const gt_turn *turn)
{
    return turn->step == GT_STEP_PREPARE ||
           (turn->findings.verdict_count > 0 && turn->step != GT_STEP_DONE);
}

static void follow_turn(void *data)
{
    gt_run *run = data;
    gt_turn *turn = run->turn;
    if (run->part->giving_way && between_shapes(turn))
        gt_run_interrupt(run);
    if (turn->request) {
        run->step = turn->step;
        run->step_open = true;
        run->unsent = turn->request;
        turn->request = NULL;
        send_step(run);
    }
    if (got_through(&turn->findings))
        run->losses = 0;
    gt_part_advance(run->part, &turn->findings, &turn->progress);
    gt_recorder_tasks_write(&run->tasks, &turn->findings);
    if (turn->step == GT_STEP_DONE)
        end(run, GT_RUN_COMPLETE, "");
    for (int i = 0; i < turn->order_count && !run->ending; i++)
        gt_compilers_give(&run->compilers, &turn->orders[i]);
    gt_turn_free(turn);
    run->turn = NULL;
    if (run->inbox->reply || run->inbox->runner_lost || run->inbox->compiled_count > 0)
        pump(run);
    release(run);
}

/* Gives the tuner a turn, unless it is having one; follow_turn then looks at the inbox again. */
static void pump(gt_run *run)
{
    if (run->turn || !run->tuner_ready || run->open_readings > 0 || run->ending)
        return;
    run->awaits_store = gt_recorder_tasks_behind(&run->tasks);
    if (run->awaits_store)
        return;
    int share = run->recorder->compile_workers ? run->hooks->compile_share(run->hooks->context) : 0;
    run->turn = run->inbox;
    run->turn->wants_step = !run->step_open;
    run->turn->wants_compiles = share - run->compilers.busy_count;
    run->inbox = gt_alloc(sizeof *run->inbox);
    hold(run);
    gt_worker_post(run->tuner_thread, take_turn, follow_turn, run);
}

static void note_flagged(gt_run *run)
{
    gt_job *job = run->job;
    if (run->recorder->flagged > 0 && job->options.mode != GT_TUNE_RECHECK && !job->note[0])
        snprintf(job->note, sizeof job->note,
                 "winners of this op that were stale or withheld when the job began: %d; %s",
                 run->recorder->flagged,
                 run->node->settings.private ? "tunectl recheck renews them"
                                             : "the daemon re-checks them");
}

static void on_task_done(void *owner, const gt_recorder_outcome *outcome)
{
    gt_run *run = owner;
    if (outcome->failure)
        end(run, GT_RUN_FAILED, outcome->failure);
    if (outcome->outdated && run->end == GT_RUN_COMPLETE)
        run->end = GT_RUN_INTERRUPTED;
    if (outcome->stored)
        gt_part_count_stored(run->part, outcome->stored);
    if (run->awaits_store)
        pump(run);
    if (outcome->opened) {
        note_flagged(run);
        run->hooks->on_rechecks(run->hooks->context, &run->recorder->rechecks);
        run->tuner_ready = true;
        pump(run);
    }
    release(run);
}

static void on_hello_failure(gt_run *run, gt_error *error)
{
    if (run->introduced && ++run->hello_failures < MAX_HELLO_FAILURES) {
        replace_runner(run, error->message);
        return;
    }
    if (gt_failover_failed(run->job, run->part->devices, error->message, &run->node->devices)) {
        gt_run_interrupt(run);
        return;
    }
    gt_recorder_tasks_note_hello_failure(&run->tasks, error);
    gt_error_set(error, "%s is unavailable: %s", run->job->op, error->message);
    end(run, GT_RUN_FAILED, error->message);
}

static bool same_identity(const gt_hello *a, const gt_hello *b)
{
    return strcmp(a->target, b->target) == 0 && strcmp(a->kernel, b->kernel) == 0 &&
           strcmp(a->toolchain, b->toolchain) == 0;
}

static void on_hello(void *owner, const gt_answer *answer)
{
    gt_run *run = owner;
    gt_hello hello;
    gt_error error;
    gt_error_set(&error, "%s", answer->message);
    if (answer->why != GT_WHY_NONE || !gt_read_hello(answer->reply, &hello, &error)) {
        on_hello_failure(run, &error);
        return;
    }
    run->greeted = true;
    run->hello_failures = 0;
    if (!run->introduced) {
        run->introduced = true;
        gt_failover_started(run->job, run->part->devices, &run->node->devices);
        run->part->startup_s = gt_now() - run->part->started_at;
        run->recorder->hello = hello;
        gt_copy(run->job->target, sizeof run->job->target, hello.target);
        gt_recorder_tasks_open(&run->tasks);
    } else if (same_identity(&hello, &run->recorder->hello)) {
        send_step(run);
    } else {
        end(run, GT_RUN_FAILED,
            "the runner's target, kernel or toolchain changed during the job; tune again");
    }
}

static void greet(gt_run *run, gt_runner *runner)
{
    run->runner = runner;
    run->greeted = false;
    run->passed_checks = 0;
    run->just_failed = false;
    gt_runner_ask(run->runner, gt_request_hello(run->recorder->entry->op), on_hello, run);
}

static void start_runner(gt_run *run)
{
    char *uuids = gt_devices_uuids(&run->node->devices, run->part->devices);
    greet(run, gt_runner_start(&run->setup, uuids));
    free(uuids);
}

gt_run *gt_run_start(gt_node *node, gt_part *part, gt_standby *standby, const gt_run_hooks *hooks)
{
    gt_job *job = part->job;
    gt_entry *entry = job->entry;
    gt_run *run = gt_alloc(sizeof *run);
    run->node = node;
    run->job = job;
    run->part = part;
    run->hooks = hooks;
    run->device = &node->devices.items[__builtin_ctzll(part->devices)];
    run->tasks = (gt_recorder_tasks){.owner = run, .on_posted = hold, .on_done = on_task_done};
    run->recorder = &run->tasks.recorder;
    *run->recorder = (gt_recorder){
        .node = node,
        .entry = entry,
        .job = job->id,
        .request = job->request,
        .log_path = job->log_path,
        .device = run->device->info.uuid,
        .indices = part->shapes,
        .shape_count = part->shape_count,
        .options = job->options,
        .allowance = part->allowance,
        .spent_s = gt_job_elapsed_s(job),
        .compile_workers = entry->op->compile_ahead ? hooks->compile_share(hooks->context) : 0,
    };
    run->setup = (gt_runner_setup){
        .loop = &node->loop,
        .reaper = &node->reaper,
        .command = entry->command,
        .folder = entry->folder,
        .cache_dir = node->cache_dir,
        .timeout_s = entry->op->timeout_s,
        .context = run,
        .on_started = hold,
        .on_output = on_output,
        .on_closed = release,
    };
    run->compilers = (gt_compilers){.setup = &run->setup, .on_compiled = on_compiled, .owner = run};
    run->tuner_thread = gt_worker_start(&node->loop);
    run->inbox = gt_alloc(sizeof *run->inbox);
    on_output(run, "", 0); /* so that the log exists */
    gt_runner *started = standby ? gt_standby_hand_over(standby, &run->setup) : NULL;
    if (started)
        greet(run, started);
    else
        start_runner(run);
    return run;
}

void gt_run_interrupt(gt_run *run)
{
    end(run, GT_RUN_INTERRUPTED, "");
}

void gt_run_freeze_compilers(gt_run *run, bool frozen)
{
    gt_compilers_freeze(&run->compilers, frozen);
}

pid_t gt_run_pid(const gt_run *run)
{
    return run->runner ? gt_runner_pid(run->runner) : 0;
}
