#include "daemon/tune/session.h"

#include <math.h>

#include "daemon/tune/stats.h"
#include "schema/util/text.h"

enum { MAX_FAILURES = 3, MAX_RETRIES = 16, MAX_DEATHS = 24 };

/* A request is sized for this share of the timeout, so that a busier node still answers in time. */
static const double TIMEOUT_SHARE = 0.25;

bool gt_why_transient(gt_why why)
{
    return why && why != GT_WHY_INVALID && why != GT_WHY_COMPILE && why != GT_WHY_WRONG;
}

void gt_runner_session_init(gt_runner_session *session, gt_ledger *ledger, gt_builds *builds)
{
    *session = (gt_runner_session){.ledger = ledger,
                                   .builds = builds,
                                   .process = 1,
                                   .prepared = GT_NONE,
                                   .state = GT_ACTION_DONE};
}

void gt_runner_session_free(gt_runner_session *session)
{
    gt_ints_free(&session->shape_facts.seeds);
}

void gt_runner_session_start(gt_runner_session *session, const gt_action *action)
{
    if (!session->most_entries || action->shape != session->action.shape)
        session->most_entries = GT_MAX_MEASURE;
    session->action = *action;
    session->state = GT_ACTION_RUNNING;
    session->failures = session->retries = 0;
    session->samples = (gt_reply){0};
    session->suspect = GT_NONE;
}

void gt_runner_session_runner_lost(gt_runner_session *session)
{
    session->process++;
    session->wants_restart = false;
    session->prepared = GT_NONE;
}

bool gt_runner_session_hopeless(const gt_runner_session *session)
{
    return session->deaths >= MAX_DEATHS;
}

static bool end_action(gt_runner_session *session, gt_action_state state)
{
    session->state = state;
    return false;
}

static void blame(gt_runner_session *session, int config, gt_why why, const char *message)
{
    gt_ledger_fail(session->ledger, session->action.shape, config, why, message);
    gt_ledger_result(session->ledger, session->action.shape, config)->failures = 0;
    session->subject = config;
    session->state = GT_ACTION_CONFIG_FAILED;
}

static bool ask(gt_runner_session *session, gt_step *step, gt_step_kind kind, const int *configs,
                int count)
{
    *step = (gt_step){.kind = kind,
                      .shape = &session->ledger->shapes[session->action.shape].shape,
                      .config_count = count};
    session->subject = count ? configs[0] : GT_NONE;
    for (int i = 0; i < count; i++) {
        step->configs[i] = &session->ledger->configs[configs[i]].config;
        if (configs[i] != configs[0])
            session->subject = GT_NONE;
    }
    return true;
}

static bool checked(const gt_runner_session *session, int config)
{
    const gt_result *result = gt_ledger_find(session->ledger, session->action.shape, config);
    return result && result->checked_by == session->process;
}

/* How many of the entries that are left go into the next request. Pairs stay whole if they fit. */
static int request_size(const gt_runner_session *session)
{
    const gt_action *action = &session->action;
    double timeout_s = session->ledger->space.op->timeout_s;
    const int *configs = action->configs + session->samples.sample_count;
    int left = action->count - session->samples.sample_count;
    double total_s = 0;
    int count = 0;
    for (; count < left && count < session->most_entries; count++) {
        double sample_s = gt_ledger_find(session->ledger, action->shape, configs[count])->sample_s;
        total_s += sample_s > 0 ? sample_s : TIMEOUT_SHARE * timeout_s / 2;
        if (count > 0 && total_s > TIMEOUT_SHARE * timeout_s * (count == 1 ? 2 : 1))
            break;
    }
    return count < left && count > 1 ? count - count % 2 : count;
}

bool gt_runner_session_step(gt_runner_session *session, gt_step *step)
{
    const gt_action *action = &session->action;
    if (session->state != GT_ACTION_RUNNING)
        return false;
    if (gt_runner_session_hopeless(session))
        return end_action(session, GT_ACTION_SHAPE_FAILED);

    for (int i = 0; i < action->count; i++) {
        const gt_queued_build *build =
            gt_builds_obstacle(session->builds, action->shape, action->configs[i]);
        if (build && !build->finished)
            return ask(session, step, GT_STEP_WAIT, NULL, 0);
        if (build) {
            blame(session, action->configs[i], build->why, build->message);
            return false;
        }
    }
    if (session->wants_restart)
        return ask(session, step, GT_STEP_RESTART, NULL, 0);
    if (session->prepared != action->shape)
        return ask(session, step, GT_STEP_PREPARE, NULL, 0);
    for (int i = 0; i < action->count; i++)
        if (!checked(session, action->configs[i]))
            return ask(session, step, GT_STEP_CHECK, &action->configs[i], 1);
    if (action->kind != GT_ACTION_MEASURE)
        return end_action(session, GT_ACTION_DONE);
    if (session->suspect != GT_NONE)
        return ask(session, step, GT_STEP_MEASURE, &action->configs[session->suspect], 1);
    return ask(session, step, GT_STEP_MEASURE, action->configs + session->samples.sample_count,
               request_size(session));
}

static void take_shape_facts(gt_runner_session *session, const gt_reply *reply)
{
    gt_shape_facts *shape_facts = &session->shape_facts;
    gt_ints_free(&shape_facts->seeds);
    *shape_facts = (gt_shape_facts){.default_config = GT_NONE,
                                    .flops = reply->flops,
                                    .bytes = reply->bytes,
                                    .floor_us = reply->floor_us};
    if (reply->default_config)
        shape_facts->default_config = gt_ledger_config(session->ledger, reply->default_config);
    for (int i = 0; i < reply->seed_count; i++)
        gt_ints_add(&shape_facts->seeds, gt_ledger_config(session->ledger, &reply->seeds[i]));
    session->prepared = session->action.shape;
}

/* Divides the request's time among its samples, since it includes warming up and flushing. */
static void note_costs(gt_runner_session *session, const int *configs, const gt_reply *reply,
                       double took_s)
{
    double timed_s = 0;
    for (int i = 0; i < reply->sample_count; i++)
        timed_s += reply->time_us[i] / 1e6;
    for (int i = 0; i < reply->sample_count; i++) {
        gt_result *result = gt_ledger_result(session->ledger, session->action.shape, configs[i]);
        result->sample_s = reply->time_us[i] / 1e6 * fmax(1, took_s / timed_s);
        result->failures = 0;
    }
}

static void take_samples(gt_runner_session *session, const gt_reply *reply)
{
    gt_reply *samples = &session->samples;
    for (int i = 0; i < reply->sample_count; i++) {
        samples->time_us[samples->sample_count] = reply->time_us[i];
        samples->disturbed[samples->sample_count] = reply->disturbed[i];
        samples->clock_mhz[samples->sample_count++] = reply->clock_mhz[i];
    }
    samples->temperature_c = fmax(samples->temperature_c, reply->temperature_c);
    if (samples->sample_count < session->action.count)
        return;
    session->state = GT_ACTION_DONE;
    /* Under sustained load the clock moves all the time, for both sides of a pair alike. */
    if (session->ledger->space.op->regime == GT_REGIME_RESTED)
        gt_mark_throttled(samples, session->action.configs);
}

/* The next entry of the action that names a config for the first time, or GT_NONE. */
static int next_suspect(const gt_action *action, int after)
{
    for (int i = after + 1; i < action->count; i++) {
        const gt_ints earlier = {.items = (int *)action->configs, .count = i};
        if (!gt_ints_has(&earlier, action->configs[i]))
            return i;
    }
    return GT_NONE;
}

static void take_success(gt_runner_session *session, gt_step_kind kind, const gt_reply *reply,
                         double took_s)
{
    int shape = session->action.shape;
    if (kind == GT_STEP_PREPARE) {
        take_shape_facts(session, reply);
    } else if (kind == GT_STEP_CHECK) {
        gt_ledger_result(session->ledger, shape, session->subject)->checked_by = session->process;
        gt_builds_prove(session->builds, shape, session->subject);
    } else if (session->suspect != GT_NONE) {
        note_costs(session, &session->subject, reply, took_s);
        session->suspect = next_suspect(&session->action, session->suspect);
        if (session->suspect == GT_NONE && session->failures >= MAX_FAILURES)
            session->state = GT_ACTION_UNFINISHED;
    } else {
        note_costs(session, session->action.configs + session->samples.sample_count, reply, took_s);
        take_samples(session, reply);
        session->deaths = 0;
    }
}

static bool trusted(const gt_action *action, int config)
{
    return config == action->trusted[0] || config == action->trusted[1];
}

static void take_failed_prepare(gt_runner_session *session)
{
    session->prepared = GT_NONE;
    /* Each timeout costs a long wait, so it counts double. */
    session->failures += session->why == GT_WHY_TIMEOUT ? 2 : 1;
    if (!gt_why_transient(session->why) || session->failures >= MAX_FAILURES)
        session->state = GT_ACTION_SHAPE_FAILED;
}

static void take_lone_failure(gt_runner_session *session)
{
    gt_why why = session->why;
    bool is_trusted = trusted(&session->action, session->subject);
    gt_result *result = gt_ledger_result(session->ledger, session->action.shape, session->subject);
    int tries = is_trusted && why != GT_WHY_TIMEOUT ? 3 : 2;
    if (!gt_why_transient(why) || ++result->failures >= tries) {
        blame(session, session->subject, why, session->message);
        return;
    }
    /* Earlier configs may have used up the memory. A plain error is seldom worth a new runner. */
    session->wants_restart = why == GT_WHY_MEMORY || is_trusted;
    if (++session->retries > MAX_RETRIES)
        session->state = GT_ACTION_UNFINISHED;
}

static void take_failure(gt_runner_session *session, const gt_step *step)
{
    if (step->kind == GT_STEP_PREPARE) {
        take_failed_prepare(session);
    } else if (session->why == GT_WHY_TIMEOUT && step->config_count > 1) {
        /* It may only have been too long. This ends at single samples, which have one suspect. */
        session->most_entries = step->config_count >= 8 ? step->config_count / 4 : 1;
        session->suspect = 0;
    } else if (step->config_count > 1 && session->subject != GT_NONE &&
               gt_why_transient(session->why) && trusted(&session->action, session->subject)) {
        /* On a faulty node long requests fail often, whatever is in them. */
        session->most_entries = 1;
    } else if (session->subject != GT_NONE) {
        take_lone_failure(session);
    } else {
        session->failures++;
        session->suspect = 0;
    }
    /* Half of a pair must not come from another runner. */
    session->samples.sample_count -= session->samples.sample_count % 2;
}

static bool usable_samples(const gt_step *step, const gt_reply *reply, gt_error *error)
{
    if (reply->sample_count != step->config_count)
        return gt_fail(error, "the runner gave %d times for %d configs", reply->sample_count,
                       step->config_count);
    for (int i = 0; i < reply->sample_count; i++)
        if (!isfinite(reply->time_us[i]) || reply->time_us[i] <= 0)
            return gt_fail(error, "the runner gave a time of %g us; times must be positive",
                           reply->time_us[i]);
    return true;
}

void gt_runner_session_reply(gt_runner_session *session, const gt_step *step, const gt_reply *reply,
                             double took_s)
{
    if (step->kind == GT_STEP_RESTART) {
        gt_runner_session_runner_lost(session);
        return;
    }
    gt_error error;
    gt_why why = reply->why;
    const char *message = reply->message ? reply->message : "";
    if (!why && step->kind == GT_STEP_MEASURE && !usable_samples(step, reply, &error)) {
        why = GT_WHY_ERROR;
        message = error.message;
    }
    if (why) {
        session->why = why;
        gt_copy(session->message, sizeof session->message, message);
        gt_utf8_repair(session->message);
        take_failure(session, step);
    } else {
        take_success(session, step->kind, reply, took_s);
    }
    if (reply->runner_lost) {
        session->deaths++;
        gt_runner_session_runner_lost(session);
    }
}
