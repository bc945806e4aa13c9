#include "daemon/runners/runner.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/lines.h"
#include "daemon/base/stream.h"
#include "daemon/base/util.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum {
    EXIT_GRACE_MS = 700, /* to leave by itself at end of input */
    KILL_WAIT_MS = 1000, /* a process stuck in a driver may ignore even SIGKILL */
    LAST_OUTPUT_SIZE = 320,
};

struct gt_runner {
    const gt_runner_setup *setup;
    uv_process_t process;
    uv_pipe_t pipes[GT_PIPE_COUNT]; /* by the child's descriptor */
    uv_timer_t timer;
    int open_handles;
    int awaited; /* of its exit and the ends of its two outputs, which come in any order */
    pid_t pid;   /* 0 once it has exited */
    bool killed;
    bool deaf; /* to its stdout, which can no longer be matched to requests */
    bool closing;
    bool frozen;
    uint64_t frozen_left_ms;

    gt_lines lines;
    char last_output[LAST_OUTPUT_SIZE];
    gt_answer_fn *on_answer; /* set while a request is open */
    void *owner;
    gt_why why; /* these two explain its end */
    gt_error cause;
};

static void on_handle_closed(uv_handle_t *handle)
{
    gt_runner *runner = handle->data;
    if (--runner->open_handles > 0)
        return;
    const gt_runner_setup *setup = runner->setup;
    gt_lines_free(&runner->lines);
    free(runner);
    setup->on_closed(setup->context);
}

static void close_handle(void *handle)
{
    if (!uv_is_closing(handle))
        uv_close(handle, on_handle_closed);
}

static void answer(gt_runner *runner, const gt_answer *result)
{
    gt_answer_fn *on_answer = runner->on_answer;
    runner->on_answer = NULL;
    if (on_answer)
        on_answer(runner->owner, result);
}

static void forget_process(gt_runner *runner)
{
    if (runner->pid)
        gt_reaper_forget(runner->setup->reaper, runner->pid);
    runner->pid = 0;
}

/* The process has ended, or we have waited long enough for that. */
static void on_ended(uv_timer_t *timer)
{
    gt_runner *runner = timer->data;
    runner->awaited = 0;
    if (runner->closing) {
        forget_process(runner);
        for (int i = 0; i < GT_PIPE_COUNT; i++)
            close_handle(&runner->pipes[i]);
        if (runner->process.loop)
            close_handle(&runner->process);
        close_handle(&runner->timer);
    } else {
        gt_error message = runner->cause;
        if (runner->last_output[0])
            gt_error_set(&message, "%s; its last output: %s", message.message, runner->last_output);
        gt_utf8_repair(message.message);
        answer(runner, &(gt_answer){.why = runner->why, .message = message.message, .lost = true});
    }
}

static void kill_group(gt_runner *runner)
{
    if (runner->pid && !runner->killed)
        gt_kill_session(runner->pid);
    runner->killed = true;
    uv_timer_start(&runner->timer, on_ended, runner->awaited > 0 ? KILL_WAIT_MS : 0, 0);
}

/* The open request is answered once the process has ended, and has given its memory back. */
static void give_up(gt_runner *runner, gt_why why, const gt_error *cause)
{
    runner->why = why; /* this explains more than its exit does */
    runner->cause = *cause;
    runner->deaf = true;
    kill_group(runner);
}

static void on_deadline(uv_timer_t *timer)
{
    gt_runner *runner = timer->data;
    gt_error cause;
    gt_error_set(&cause, "the runner gave no reply within %g s (timeout_s in the manifest)",
                 runner->setup->timeout_s);
    give_up(runner, GT_WHY_TIMEOUT, &cause);
}

static void on_exit_of(uv_process_t *process, int64_t status, int signal_number)
{
    gt_runner *runner = process->data;
    gt_error cause;
    if (signal_number)
        gt_error_set(&cause, "the runner was ended by signal %d (%s)", signal_number,
                     strsignal(signal_number));
    else
        gt_error_set(&cause, "the runner exited with status %d", (int)status);
    if (!runner->deaf)
        runner->cause = cause;
    runner->awaited--;
    kill_group(runner); /* what it left behind */
    forget_process(runner);
}

static void refuse_output(gt_runner *runner, const char *what, const char *line, size_t length)
{
    gt_error cause;
    gt_error_set(&cause, "the runner printed %s on stdout: %.*s", what,
                 (int)(length < 100 ? length : 100), line);
    give_up(runner, GT_WHY_ERROR, &cause);
}

/* False if the line is no reply. */
static bool take_reply(gt_runner *runner, const char *line, size_t length)
{
    cJSON *reply = runner->on_answer ? gt_json_parse(line, length, NULL) : NULL;
    const cJSON *ok = gt_json_get(reply, "ok");
    if (!cJSON_IsBool(ok)) {
        cJSON_Delete(reply);
        return false;
    }
    gt_answer result = {.message = "", .reply = reply};
    if (cJSON_IsFalse(ok)) {
        result.why = gt_why_parse(gt_json_text(reply, "why", "error"));
        result.message = gt_json_text(reply, "message", "the runner gave no reason");
    }
    if (result.why && cJSON_IsTrue(gt_json_get(reply, "restart"))) {
        gt_error cause;
        gt_error_set(&cause, "%s", result.message);
        give_up(runner, result.why, &cause);
    } else {
        if (!runner->killed)
            uv_timer_stop(&runner->timer);
        answer(runner, &result);
    }
    cJSON_Delete(reply);
    return true;
}

static void take_lines(gt_runner *runner)
{
    const char *line;
    size_t length;
    gt_line_status status;
    while (!runner->deaf &&
           (status = gt_lines_next(&runner->lines, &line, &length)) != GT_LINE_NONE) {
        if (status == GT_LINE_TOO_LONG)
            refuse_output(runner, "too much", "a line of over 1 MiB", 20);
        else if (!take_reply(runner, line, length))
            refuse_output(runner, "something other than a reply", line, length);
    }
}

static void end_output(gt_runner *runner, uv_stream_t *stream)
{
    uv_read_stop(stream);
    runner->awaited--;
    bool is_stdout = stream == (uv_stream_t *)&runner->pipes[STDOUT_FILENO];
    if (runner->killed || (is_stdout && !runner->closing))
        kill_group(runner);
}

static void on_stdout(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    gt_runner *runner = stream->data;
    if (count < 0) {
        end_output(runner, stream);
    } else if (!runner->deaf) {
        gt_lines_add(&runner->lines, buffer->base, (size_t)count);
        take_lines(runner);
    }
}

/* Keeps the end of the output, as one line. */
static void remember_output(char last[LAST_OUTPUT_SIZE], const char *bytes, size_t count)
{
    size_t room = LAST_OUTPUT_SIZE - 1;
    size_t added = count < room ? count : room;
    size_t had = strlen(last);
    size_t kept = had < room - added ? had : room - added;
    memmove(last, last + had - kept, kept);
    memcpy(last + kept, bytes + count - added, added);
    for (size_t i = kept; i < kept + added; i++)
        if ((unsigned char)last[i] < ' ')
            last[i] = ' ';
    last[kept + added] = '\0';
}

static void on_stderr(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    gt_runner *runner = stream->data;
    if (count < 0) {
        end_output(runner, stream);
    } else if (count > 0) {
        remember_output(runner->last_output, buffer->base, (size_t)count);
        runner->setup->on_output(runner->setup->context, buffer->base, (size_t)count);
    }
}

gt_runner *gt_runner_start(const gt_runner_setup *setup, const char *visible_devices)
{
    gt_runner *runner = gt_alloc(sizeof *runner);
    setup->on_started(setup->context);
    runner->setup = setup;
    runner->why = GT_WHY_CRASH;
    gt_error_set(&runner->cause, "the runner closed its output");
    runner->process.data = runner->timer.data = runner;
    runner->open_handles = GT_PIPE_COUNT + 1;
    uv_timer_init(setup->loop, &runner->timer);
    for (int i = 0; i < GT_PIPE_COUNT; i++) {
        uv_pipe_init(setup->loop, &runner->pipes[i], 0);
        runner->pipes[i].data = runner;
    }
    int status = gt_spawn(setup, visible_devices, &runner->process, runner->pipes, on_exit_of);
    runner->open_handles += runner->process.loop != NULL;
    if (status != 0) {
        runner->killed = true;
        gt_error_set(&runner->cause, "cannot run %s: %s", setup->command[0], uv_strerror(status));
        return runner;
    }
    runner->pid = runner->process.pid;
    runner->awaited = 3;
    gt_reaper_watch(setup->reaper, runner->pid);
    uv_read_start((uv_stream_t *)&runner->pipes[STDOUT_FILENO], gt_stream_buffer, on_stdout);
    uv_read_start((uv_stream_t *)&runner->pipes[STDERR_FILENO], gt_stream_buffer, on_stderr);
    return runner;
}

void gt_runner_ask(gt_runner *runner, cJSON *request, gt_answer_fn *on_answer, void *owner)
{
    runner->on_answer = on_answer;
    runner->owner = owner;
    if (runner->killed) {
        kill_group(runner);
    } else {
        /* The cache may be deleted at any time, and the config would get the blame. */
        mkdir(runner->setup->cache_dir, 0755);
        /* A write that fails shows as the runner's exit, or as a timeout. */
        gt_stream_send((uv_stream_t *)&runner->pipes[STDIN_FILENO], request, NULL);
        runner->frozen_left_ms = (uint64_t)(runner->setup->timeout_s * 1000) + 1;
        uv_update_time(runner->setup->loop);
        if (!runner->frozen)
            uv_timer_start(&runner->timer, on_deadline, runner->frozen_left_ms, 0);
    }
    cJSON_Delete(request);
}

void gt_runner_retire(gt_runner *runner, gt_answer_fn *on_answer, void *owner)
{
    runner->on_answer = on_answer;
    runner->owner = owner;
    runner->deaf = true;
    close_handle(&runner->pipes[STDIN_FILENO]);
    uv_timer_start(&runner->timer, on_deadline, EXIT_GRACE_MS, 0);
}

pid_t gt_runner_pid(const gt_runner *runner)
{
    return runner->killed ? 0 : runner->pid;
}

void gt_runner_freeze(gt_runner *runner, bool frozen)
{
    if (runner->killed || runner->frozen == frozen)
        return;
    runner->frozen = frozen;
    kill(-runner->pid, frozen ? SIGSTOP : SIGCONT);
    if (runner->on_answer && frozen) {
        runner->frozen_left_ms = uv_timer_get_due_in(&runner->timer);
        uv_timer_stop(&runner->timer);
    } else if (runner->on_answer) {
        uv_timer_start(&runner->timer, on_deadline, runner->frozen_left_ms, 0);
    }
}

void gt_runner_move(gt_runner *runner, const gt_runner_setup *setup)
{
    const gt_runner_setup *former = runner->setup;
    setup->on_started(setup->context);
    runner->setup = setup;
    former->on_closed(former->context);
}

void gt_runner_close(gt_runner *runner)
{
    bool idle = !runner->on_answer && !runner->killed && !runner->frozen;
    runner->closing = runner->deaf = true;
    runner->on_answer = NULL;
    close_handle(&runner->pipes[STDIN_FILENO]);
    if (idle)
        uv_timer_start(&runner->timer, on_deadline, EXIT_GRACE_MS, 0);
    else
        kill_group(runner);
}

void gt_runner_kill(gt_runner *runner)
{
    gt_runner_close(runner);
    kill_group(runner);
}
