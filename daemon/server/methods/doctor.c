/* doctor: checks the node, or one op's runner. The daemon does it, not tunectl, because only it
 * has the user, environment and sandbox in which jobs will run. */
#include "daemon/server/methods/methods.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"
#include "daemon/doctor/diagnosis.h"
#include "daemon/doctor/examine.h"
#include "daemon/gpus/placement.h"
#include "daemon/runners/protocol.h"
#include "schema/checks.h"
#include "schema/util/json.h"

typedef struct {
    cJSON *checks;
    const gt_entry *entry; /* whose runner is still to be asked, if any */
    gt_op_facts op;        /* without a name if it is the node that is checked */
    char *self_test[3];
} visit;

static void add_problems(gt_node *node, cJSON *checks)
{
    cJSON *problems = gt_node_problems(node);
    for (const cJSON *problem = problems->child; problem; problem = problem->next)
        gt_check_add(checks, "node", GT_CHECK_FAILED, NULL, "%s", problem->valuestring);
    cJSON_Delete(problems);
}

static void finish(void *data)
{
    gt_request *request = data;
    visit *self = request->extra;
    if (request->error.message[0]) {
        cJSON_Delete(self->checks);
    } else {
        add_problems(request->node, self->checks);
        request->result = cJSON_CreateObject();
        cJSON_AddItemToObject(request->result, "checks", self->checks);
    }
    free(self);
    gt_request_finish(request);
}

static void on_answer(void *owner, const gt_answer *answer)
{
    gt_request *request = owner;
    visit *self = request->extra;
    request->error.message[0] = '\0';
    if (self->op.name)
        gt_diagnose_hello(self->checks, &self->op, answer);
    else
        gt_diagnose_toolkit(self->checks, answer, request->node->devices.gpu_count > 0);
}

static void ask(gt_request *request, char **command, const char *folder, gt_device_set gpus)
{
    const visit *self = request->extra;
    gt_inquiries *open = &request->server->inquiries;
    bool stopping = request->server->queue->stopping;
    if (stopping || gt_inquiries_full(open)) {
        gt_error_set(&request->error, "%s; try again",
                     stopping ? "the daemon is stopping" : "other checks are under way");
        finish(request);
        return;
    }
    /* This stands unless an answer comes. */
    gt_error_set(&request->error, "the daemon is stopping; try again");
    char *uuids = gt_devices_uuids(&request->node->devices, gpus);
    gt_inquiry_start(open, request->node,
                     &(gt_question){command, folder, uuids, gt_request_hello(self->entry->op),
                                    on_answer, finish, request});
    free(uuids);
}

/* A hello makes a CUDA context, so it keeps off the GPUs that a job would keep off. */
static bool choose_gpus(const gt_devices *devices, int wanted, bool share, gt_device_set *chosen)
{
    if (wanted == 0)
        return true;
    gt_slot slots[GT_MAX_DEVICES];
    gt_devices_slots(devices, slots);
    for (int i = 0; i < devices->count; i++)
        slots[i].taken |= devices->items[i].reserved;
    gt_need need = {.kind = GT_DEVICE_GPU, .count = wanted, .share = share};
    gt_placement placement = gt_place(slots, devices->count, 0, &need);
    *chosen = placement.devices;
    return placement.wait == GT_WAIT_NONE;
}

static int gpus_for(const gt_op *op)
{
    if (op->device != GT_DEVICE_GPU)
        return 0;
    return op->gpus_expression ? 1 : op->gpus;
}

static void greet_runner(void *data)
{
    gt_request *request = data;
    visit *self = request->extra;
    int wanted = gpus_for(self->entry->op);
    bool share = cJSON_IsTrue(gt_json_get(request->params, "share"));
    bool paused = wanted > 0 && request->server->queue->paused;
    gt_device_set gpus = 0;
    if (!paused && choose_gpus(&request->node->devices, wanted, share, &gpus)) {
        ask(request, self->entry->command, self->entry->folder, gpus);
        return;
    }
    gt_diagnose_untried(self->checks, &self->op, paused ? GT_UNTRIED_PAUSED : GT_UNTRIED_BUSY,
                        NULL);
    finish(request);
}

static void start_runner(void *data)
{
    gt_request *request = data;
    visit *self = request->extra;
    gt_devices *devices = &request->node->devices;
    if (!self->entry) {
        finish(request);
    } else if (self->op.name) {
        gt_devices_read(devices, greet_runner, request);
    } else {
        /* It makes no context, so it may see any GPU. */
        self->self_test[0] = self->entry->command[0];
        self->self_test[1] = "--self-test";
        ask(request, self->self_test, "/", ~(gt_device_set)0);
    }
}

static void look_at_node(void *data)
{
    gt_request *request = data;
    visit *self = request->extra;
    const gt_node *node = request->node;
    gt_examine_node(node, self->checks);
    for (int i = 0; i < node->catalog.count && !self->entry; i++) {
        const gt_entry *entry = node->catalog.entries[i];
        const char *runner = entry->op ? entry->op->builtin_runner : NULL;
        if (runner && strcmp(runner, "cuda") == 0 && gt_entry_has_runner(entry, NULL))
            self->entry = entry;
    }
    if (!self->entry)
        gt_diagnose_toolkit(self->checks, NULL, node->devices.gpu_count > 0);
}

static void look_at_op(void *data)
{
    gt_request *request = data;
    visit *self = request->extra;
    const gt_node *node = request->node;
    const char *name = gt_json_text(request->params, "op", "");
    const gt_entry *entry = gt_catalog_find(&node->catalog, name, &request->error);
    if (!entry) {
        request->code = GT_RPC_BAD_INPUT;
        return;
    }
    gt_error cause;
    self->op = (gt_op_facts){.name = entry->name,
                             .optional = entry->builtin && !entry->op->builtin_runner};
    if (gpus_for(entry->op) > node->devices.gpu_count)
        gt_diagnose_untried(self->checks, &self->op, GT_UNTRIED_NO_GPU, NULL);
    else if (!gt_entry_has_runner(entry, &cause))
        gt_diagnose_untried(self->checks, &self->op, GT_UNTRIED_NO_PROGRAM, cause.message);
    else
        self->entry = entry;
}

void gt_method_doctor(void *data)
{
    gt_request *request = data;
    visit *self = request->extra = gt_alloc(sizeof *self);
    self->checks = cJSON_CreateArray();
    gt_request_offload(request,
                       gt_json_text(request->params, "op", NULL) ? look_at_op : look_at_node,
                       start_runner);
}
