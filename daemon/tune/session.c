#include "daemon/tune/session.h"

#include <math.h>

#include "daemon/tune/stats.h"
#include "schema/util/text.h"

enum { MAX_ACCIDENTS = 3, MAX_DEATHS = 24 };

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
    session->action = *action;
    session->state = GT_ACTION_RUNNING;
    session->accidents = 0;
    session->suspect = GT_NONE;
}

void gt_runner_session_runner_lost(gt_runner_session *session)
{
    session->process++;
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
    if (session->prepared != action->shape)
        return ask(session, step, GT_STEP_PREPARE, NULL, 0);
    for (int i = 0; i < action->count; i++)
        if (!checked(session, action->configs[i]))
            return ask(session, step, GT_STEP_CHECK, &action->configs[i], 1);
    if (action->kind != GT_ACTION_MEASURE)
        return end_action(session, GT_ACTION_DONE);
    if (session->suspect != GT_NONE)
        return ask(session, step, GT_STEP_MEASURE, &action->configs[session->suspect], 1);
    return ask(session, step, GT_STEP_MEASURE, action->configs, action->count);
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

static void take_samples(gt_runner_session *session, const gt_reply *reply)
{
    gt_reply *samples = &session->samples;
    *samples = *reply;
    samples->message = NULL;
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

static void take_success(gt_runner_session *session, gt_step_kind kind, const gt_reply *reply)
{
    int shape = session->action.shape;
    if (kind == GT_STEP_PREPARE) {
        take_shape_facts(session, reply);
    } else if (kind == GT_STEP_CHECK) {
        gt_ledger_result(session->ledger, shape, session->subject)->checked_by = session->process;
        gt_builds_prove(session->builds, shape, session->subject);
    } else if (session->suspect != GT_NONE) {
        session->suspect = next_suspect(&session->action, session->suspect);
    } else {
        take_samples(session, reply);
        session->deaths = 0;
    }
}

static bool trusted(const gt_action *action, int config)
{
    return config == action->trusted[0] || config == action->trusted[1];
}

static int least_trusted(const gt_action *action)
{
    for (int i = action->count - 1; i > 0; i--)
        if (!trusted(action, action->configs[i]))
            return action->configs[i];
    return action->configs[0];
}

static void take_failure(gt_runner_session *session, gt_step_kind kind)
{
    gt_why why = session->why;
    bool accident = why != GT_WHY_INVALID && why != GT_WHY_COMPILE && why != GT_WHY_WRONG;
    /* Each timeout costs a long wait, so it counts double. */
    session->accidents += why == GT_WHY_TIMEOUT ? 2 : 1;
    bool patient = session->accidents < MAX_ACCIDENTS;

    if (kind == GT_STEP_PREPARE) {
        session->prepared = GT_NONE;
        if (!accident || !patient)
            session->state = GT_ACTION_SHAPE_FAILED;
    } else if (session->subject != GT_NONE) {
        if (!accident || !patient || !trusted(&session->action, session->subject))
            blame(session, session->subject, why, session->message);
    } else if (patient) {
        session->suspect = 0;
    } else {
        blame(session, least_trusted(&session->action), why, session->message);
    }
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

void gt_runner_session_reply(gt_runner_session *session, const gt_step *step, const gt_reply *reply)
{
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
        take_failure(session, step->kind);
    } else {
        take_success(session, step->kind, reply);
    }
    if (reply->runner_lost) {
        session->deaths++;
        gt_runner_session_runner_lost(session);
    }
}
