#include "client/tunectl/commands/compare_runs.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/compare/engine_process.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/progress.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

/* This many runs import the engine side by side, before any of them is timed. */
enum { BATCH = 4 };
enum { RENEW_MS = 1000, STOP_LIMIT_S = 30, KILL_LIMIT_MS = 60000, KILL_POLL_MS = 20 };

static const char IMPORTING[] = "being imported";

typedef struct {
    gt_session *session;
    gt_reserved_gpus *gpus;
    const gt_engine_command *command;
    const gt_load_plan *workload;
    int run; /* from 0. The odd ones have gputune */
    int steps_done;
} engine_runs;

static const char *side_of(int run)
{
    return run % 2 ? "with gputune" : "as it ships";
}

static void show_progress(const engine_runs *self, const char *doing, int seconds)
{
    const gt_load_plan *workload = self->workload;
    int steps = 2 * workload->rounds * (2 + workload->load_count * (1 + workload->repeats));
    char *label = gt_format("Run %d of %d", self->run + 1, 2 * workload->rounds);
    char *detail = gt_format("%s %s: %s", self->command->name, side_of(self->run), doing);
    if (seconds > 1)
        gt_extend(&detail, ", ", "%ds", seconds);
    gt_progress_draw(&self->session->err,
                     &(gt_progress){label, (double)self->steps_done / steps, NAN, detail});
    free(detail);
    free(label);
}

static gt_exit explain_failure(const engine_runs *self, const gt_engine_process *engine,
                               const char *doing, const cJSON *answer)
{
    const gt_engine_command *command = self->command;
    gt_error *error = &self->session->error;
    char *last = gt_engine_last_words(engine);
    const char *cause = gt_json_text(answer, "error", *last ? last : "it ended without a word");
    if (gt_flag(answer, "usage"))
        gt_error_set(error, "%s", cause);
    else if (doing == IMPORTING && strstr(cause, "No module named"))
        gt_error_set(error,
                     "%s needs both %s and gputune (%.300s); install them there, or set %s to "
                     "another Python",
                     command->argv[0], command->name, cause, command->python_variable);
    else
        gt_error_set(error, "%s %s failed while %s: %.400s; its log is %s", command->name,
                     side_of(self->run), doing, cause, engine->log);
    free(last);
    return gt_flag(answer, "usage") ? GT_EXIT_BAD_INPUT : GT_EXIT_FAILED;
}

/* `*answer` is NULL on failure. */
static gt_exit await(engine_runs *self, gt_engine_process *engine, const char *doing,
                     cJSON **answer)
{
    gt_engine_state state = GT_ENGINE_WORKING;
    *answer = NULL;
    for (int seconds = 0; state == GT_ENGINE_WORKING; seconds++) {
        gt_exit status = gt_renew_gpus(self->session, self->gpus);
        if (status != GT_EXIT_DONE)
            return status;
        show_progress(self, doing, seconds);
        state = gt_engine_poll(engine, RENEW_MS, answer);
    }
    if (*answer && !gt_json_get(*answer, "error"))
        return GT_EXIT_DONE;
    gt_exit status = explain_failure(self, engine, doing, *answer);
    cJSON_Delete(*answer);
    *answer = NULL;
    return status;
}

static cJSON *new_request(const char *action)
{
    cJSON *request = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(request, "do", action);
    return request;
}

/* Takes `request`. */
static gt_exit ask(engine_runs *self, gt_engine_process *engine, cJSON *request, const char *doing,
                   cJSON **answer)
{
    gt_engine_send(engine, request);
    gt_exit status = await(self, engine, doing, answer);
    self->steps_done++;
    return status;
}

/* Takes `answer`, which may be NULL. */
static void merge(cJSON *run, cJSON *answer)
{
    for (const cJSON *item = answer ? answer->child : NULL; item; item = item->next)
        gt_json_set(run, item->string, gt_json_copy(item));
    cJSON_Delete(answer);
}

static gt_exit start(engine_runs *self, gt_engine_process *engine, cJSON *run)
{
    gt_session *session = self->session;
    bool ours = self->run % 2;
    cJSON *answer = NULL;
    gt_exit status = gt_allow_tuning(session, self->gpus, ours);
    if (status == GT_EXIT_DONE)
        status = ask(self, engine, new_request("start"), "starting", &answer);
    merge(run, answer);
    if (status != GT_EXIT_DONE)
        return status;
    cJSON *lines = gt_engine_plugin_lines(engine);
    gt_json_set(run, "plugin", lines);
    if (ours && !lines->child) {
        gt_error_set(&session->error,
                     "the plug-in said nothing as %s started, so both sides would be the same. The "
                     "model may have no MoE layers, or gputune is not installed by pip for %s, or "
                     "the engine's plug-ins or log are turned off; the log is %s",
                     self->command->name, self->command->argv[0], engine->log);
        return GT_EXIT_FAILED;
    }
    gt_progress_erase(&session->err);
    gt_complain(&session->err, GT_DIM, "run %d of %d: %s %s started in %s", self->run + 1,
                2 * self->workload->rounds, self->command->name, side_of(self->run),
                gt_time_span(gt_figure(run, "start_s")).text);
    return gt_allow_tuning(session, self->gpus, false);
}

/* Repeat 0 warms up. */
static gt_exit measure(engine_runs *self, gt_engine_process *engine, const gt_load *load,
                       cJSON *run)
{
    cJSON *samples = gt_must(cJSON_CreateArray());
    cJSON_AddItemToArray(gt_json_group(run, "samples"), samples);
    char *doing = gt_format("serving the load %s", load->name);
    gt_exit status = GT_EXIT_DONE;
    for (int repeat = 0; status == GT_EXIT_DONE && repeat <= self->workload->repeats; repeat++) {
        cJSON *request = new_request("load");
        cJSON_AddNumberToObject(request, "requests", (double)load->requests);
        cJSON_AddNumberToObject(request, "prompt", (double)load->prompt_tokens);
        cJSON_AddNumberToObject(request, "output", (double)load->output_tokens);
        cJSON_AddNumberToObject(request, "repeat", repeat);
        cJSON *answer = NULL;
        status = ask(self, engine, request, doing, &answer);
        if (repeat > 0)
            cJSON_AddItemToArray(samples, answer);
        else
            cJSON_Delete(answer);
    }
    free(doing);
    return status;
}

static gt_exit probe(engine_runs *self, gt_engine_process *engine, cJSON *run)
{
    double longest = 1;
    for (int i = 0; i < self->workload->load_count; i++)
        longest = fmax(longest, (double)self->workload->loads[i].prompt_tokens);
    cJSON *request = new_request("probe");
    cJSON_AddNumberToObject(request, "longest", longest);
    cJSON *answer = NULL;
    gt_exit status = ask(self, engine, request, "giving log-probabilities", &answer);
    merge(run, answer);
    return status;
}

/* The measurements are made, so an engine that stops badly is simply killed. */
static gt_exit stop(engine_runs *self, gt_engine_process *engine)
{
    gt_engine_send(engine, new_request("stop"));
    gt_exit status = GT_EXIT_DONE;
    cJSON *answer = NULL;
    for (int seconds = 0; status == GT_EXIT_DONE && seconds < STOP_LIMIT_S &&
                          gt_engine_poll(engine, RENEW_MS, &answer) == GT_ENGINE_WORKING;
         seconds++)
        status = gt_renew_gpus(self->session, self->gpus);
    cJSON_Delete(answer);
    for (int ms = 0; status == GT_EXIT_DONE && ms < KILL_LIMIT_MS && !gt_engine_kill(engine);
         ms += KILL_POLL_MS) {
        poll(NULL, 0, KILL_POLL_MS);
        status = gt_renew_gpus(self->session, self->gpus);
    }
    return status;
}

static gt_exit run_one(engine_runs *self, gt_engine_process *engine, cJSON *run)
{
    gt_exit status = start(self, engine, run);
    if (status == GT_EXIT_DONE)
        status = probe(self, engine, run);
    for (int i = 0; status == GT_EXIT_DONE && i < self->workload->load_count; i++)
        status = measure(self, engine, &self->workload->loads[i], run);
    return status == GT_EXIT_DONE ? stop(self, engine) : status;
}

static gt_exit spawn(const engine_runs *self, int run, gt_engine_process *engine)
{
    const gt_engine_command *command = self->command;
    gt_error *error = &self->session->error;
    if (run % 2)
        setenv("GPUTUNE_ENABLE", "1", true);
    else
        unsetenv("GPUTUNE_ENABLE");
    char *log = gt_format("%s/%d-%s.log", command->folder, run + 1, run % 2 ? "gputune" : "stock");
    gt_error cause;
    bool spawned = gt_engine_spawn(engine, command->argv, log, &cause);
    free(log);
    if (!spawned)
        gt_error_set(error, "%s; %s names the Python that has %s", cause.message,
                     command->python_variable, command->name);
    return spawned ? GT_EXIT_DONE : GT_EXIT_FAILED;
}

static gt_exit run_batch(engine_runs *self, int count, cJSON *runs)
{
    gt_engine_process engines[BATCH] = {0};
    gt_exit status = GT_EXIT_DONE;
    for (int i = 0; status == GT_EXIT_DONE && i < count; i++)
        status = spawn(self, self->run + i, &engines[i]);
    for (int i = 0; status == GT_EXIT_DONE && i < count; i++) {
        cJSON *run = NULL;
        status = await(self, &engines[i], IMPORTING, &run);
        cJSON_AddItemToArray(runs, run);
    }
    for (int i = 0; status == GT_EXIT_DONE && i < count; i++, self->run++)
        status = run_one(self, &engines[i], cJSON_GetArrayItem(runs, self->run));
    for (int i = 0; i < count; i++)
        gt_engine_free(&engines[i]);
    return status;
}

gt_exit gt_run_engines(gt_session *session, gt_reserved_gpus *gpus,
                       const gt_engine_command *command, const gt_load_plan *workload, cJSON *runs)
{
    char *uuids = gt_format("%s", "");
    const cJSON *uuid = NULL;
    cJSON_ArrayForEach(uuid, gt_json_get(gpus->state, "gpus"))
        gt_extend(&uuids, ",", "%s", uuid->valuestring);
    setenv("CUDA_VISIBLE_DEVICES", uuids, true);
    free(uuids);
    setenv("GPUTUNE_SOCKET", gputune_socket(session->handle), true);

    engine_runs self = {.session = session, .gpus = gpus, .command = command, .workload = workload};
    gt_exit status = GT_EXIT_DONE;
    for (int left = 2 * workload->rounds; status == GT_EXIT_DONE && left > 0; left -= BATCH)
        status = run_batch(&self, left < BATCH ? left : BATCH, runs);
    gt_progress_erase(&session->err);
    return status;
}
