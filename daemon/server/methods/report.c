/* report: made one at a time, on a thread and a connection of its own, so that jobs and other
 * requests never wait for one. */
#include <stdlib.h>

#include "daemon/base/util.h"
#include "daemon/report/report.h"
#include "daemon/server/methods/subject.h"
#include "schema/choices.h"
#include "schema/ops/axis.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

/* A request's `extra`. */
typedef struct {
    bool understood;
    gt_report_scope scope;
    char op[GT_NAME_SIZE];
} pending_report;

static bool read_axis(gt_request *request, const gt_op *op, const cJSON *item, gt_shape *axes)
{
    int index = gt_axis_find(op, item->string);
    if (index < 0) {
        gt_choices choices = {.typed = item->string};
        for (int i = 0; i < op->axis_count; i++)
            gt_choices_offer(&choices, op->axes[i].name);
        return gt_request_bad(request, "unknown axis '%.60s' for %s; %s", item->string, op->name,
                              gt_choices_advice(&choices));
    }
    const gt_axis *axis = &op->axes[index];
    if (index == op->bucket_axis)
        return gt_request_bad(request, "a report shows all values of %s; leave it out", axis->name);
    gt_value value;
    if (gt_axis_read(axis, item, &value, &request->error) &&
        gt_fields_set(axes, axis->name, value, &request->error))
        return true;
    request->code = GT_RPC_BAD_INPUT;
    return false;
}

static bool read_op_and_axes(gt_request *request, pending_report *report)
{
    const cJSON *shape = gt_json_get(request->params, "shape");
    const cJSON *item = shape ? shape->child : NULL;
    if (!gt_json_text(request->params, "op", NULL))
        return !item || gt_request_bad(request, "axes need an op before them");
    gt_subject asked = {0};
    bool ok = gt_subject_find_op(request, &asked);
    if (ok) {
        gt_copy(report->op, sizeof report->op, asked.op->name);
        report->scope.op = report->op;
    }
    for (; ok && item; item = item->next)
        ok = read_axis(request, asked.op, item, &report->scope.axes);
    gt_subject_free(&asked);
    return ok;
}

/* On the store's thread, which also puts the report after every write that came before it. */
static void read_scope(void *data)
{
    gt_request *request = data;
    pending_report *report = request->extra;
    const char *target;
    report->understood = read_op_and_axes(request, report) && gt_param_target(request, &target);
    if (report->understood)
        report->scope.target = gt_target_filter(&request->node->devices, target);
}

static void make(void *data)
{
    gt_request *request = data;
    const pending_report *report = request->extra;
    if (request->call->abandoned)
        return;
    gt_store *reader = gt_store_open_reader(request->node->database, &request->error);
    if (reader)
        request->result = gt_report_make(reader, &report->scope, &request->error);
    gt_store_close(reader);
}

static void finish(gt_request *request)
{
    free(request->extra);
    gt_request_finish(request);
}

static void on_made(void *data)
{
    gt_request *request = data;
    gt_reporter *reporter = &request->server->reporter;
    if (--reporter->pending == 0)
        gt_worker_stop(reporter->thread);
    finish(request);
}

static void hand_over(void *data)
{
    gt_request *request = data;
    gt_reporter *reporter = &request->server->reporter;
    if (!((const pending_report *)request->extra)->understood) {
        finish(request);
        return;
    }
    if (reporter->pending++ == 0)
        reporter->thread = gt_worker_start(&request->node->loop);
    gt_store_turns_post(&reporter->turns, reporter->thread, request->call->caller.uid, make,
                        on_made, request);
}

void gt_method_report(void *data)
{
    gt_request *request = data;
    request->extra = gt_alloc(sizeof(pending_report));
    gt_request_offload(request, read_scope, hand_over);
}
