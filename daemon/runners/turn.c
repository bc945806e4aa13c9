#include "daemon/runners/turn.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

static void *append(void *items, int *count, const void *item, size_t size)
{
    char *grown = gt_resize(items, (size_t)(*count + 1) * size);
    memcpy(grown + (size_t)(*count)++ * size, item, size);
    return grown;
}

/* False if the step is not one to store. */
static bool collect(gt_findings *found, const gt_step *step)
{
    if (step->kind == GT_STEP_TRIAL)
        found->trials = append(found->trials, &found->trial_count, step->trial, sizeof(gt_trial));
    else if (step->kind == GT_STEP_VERDICT)
        found->verdicts =
            append(found->verdicts, &found->verdict_count, step->verdict, sizeof(gt_verdict));
    return step->kind == GT_STEP_TRIAL || step->kind == GT_STEP_VERDICT;
}

void gt_turn_take(gt_turn *turn, gt_tuner *tuner, const gt_op *op, const char *arch)
{
    for (int i = 0; i < turn->compiled_count; i++) {
        const gt_compiled *compiled = &turn->compiled[i];
        gt_tuner_compiled(tuner, compiled->ticket, compiled->why, compiled->message, gt_now());
    }
    if (turn->reply)
        gt_tuner_reply(tuner, &turn->reply->reply, gt_now());
    if (turn->runner_lost)
        gt_tuner_runner_lost(tuner, gt_now());

    turn->step = GT_STEP_WAIT;
    if (turn->wants_step) {
        const gt_step *step;
        do
            step = gt_tuner_next(tuner, gt_now());
        while (collect(&turn->findings, step));
        turn->step = step->kind;
        turn->request = gt_request_step(op, step);
    }
    gt_compile compile;
    while (turn->order_count < turn->wants_compiles && gt_tuner_take_compile(tuner, &compile))
        turn->orders[turn->order_count++] =
            (gt_compile_order){compile.ticket, gt_request_compile(op, arch, &compile)};
    turn->progress = gt_tuner_progress(tuner);
}

void gt_findings_take(gt_findings *findings, gt_findings *more)
{
    for (int i = 0; i < more->trial_count; i++)
        collect(findings, &(gt_step){.kind = GT_STEP_TRIAL, .trial = &more->trials[i]});
    for (int i = 0; i < more->verdict_count; i++)
        collect(findings, &(gt_step){.kind = GT_STEP_VERDICT, .verdict = &more->verdicts[i]});
    gt_findings_free(more);
}

void gt_findings_free(gt_findings *findings)
{
    free(findings->trials);
    free(findings->verdicts);
    *findings = (gt_findings){0};
}

void gt_turn_free(gt_turn *turn)
{
    free(turn->reply);
    cJSON_Delete(turn->request);
    for (int i = 0; i < turn->order_count; i++)
        cJSON_Delete(turn->orders[i].request);
    gt_findings_free(&turn->findings);
    free(turn);
}
