#include "daemon/server/methods/bench.h"

#include <string.h>

#include "daemon/server/methods/subject.h"
#include "daemon/store/timings.h"
#include "schema/fields_json.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

typedef struct {
    const gt_op *op;
    gt_shape_list *shapes;
} collection;

static bool read_tag(gt_request *request, const char *name, char out[GT_TAG_SIZE])
{
    return gt_copy(out, GT_TAG_SIZE, gt_json_text(request->params, name, "")) ||
           gt_request_bad(request, "a tag has at most %d bytes", GT_TAG_SIZE - 1);
}

/* Or else a slip of the hand would compare with nothing, and pass. */
static bool check_baseline(gt_request *request, const char *op, const char *tag)
{
    bool found = !*tag;
    if (!found && !gt_store_has_tag(request->node->store, op, tag, &found, &request->error))
        return false;
    return found || gt_request_bad(
                        request, "no bench of %s has the tag '%s'; --tag gives a run one", op, tag);
}

/* A shape that the manifest no longer takes is passed over. */
static bool collect(void *context, const gt_stored_winner *winner)
{
    collection *found = context;
    gt_error ignored;
    cJSON *shape = gt_json_from_fields(&winner->shape);
    if (!winner->broken)
        gt_shapes_expand(found->op, shape, found->shapes, &ignored);
    cJSON_Delete(shape);
    return found->shapes->count < GT_MAX_JOB_SHAPES;
}

static bool take_winners(gt_request *request, const gt_subject *asked, gt_shape_list *shapes)
{
    const char *op = asked->op->name;
    if (!gt_store_list(request->node->store, op, asked->target, collect,
                       &(collection){asked->op, shapes}, &request->error))
        return false;
    if (shapes->count == GT_MAX_JOB_SHAPES)
        return gt_request_bad(request,
                              "%s has too many winners for one bench; name at most %d shapes", op,
                              GT_MAX_JOB_SHAPES);
    if (shapes->count == 0)
        request->code = GT_RPC_NO_WINNER;
    return shapes->count > 0 ||
           gt_fail(&request->error, "%s has no winners to time here; tune it, or name shapes", op);
}

bool gt_bench_read(gt_request *request, const gt_entry *entry, gt_job_options *options,
                   gt_shape_list *shapes)
{
    gt_subject asked = {.store = request->node->store, .op = entry->op};
    if (!read_tag(request, "tag", options->tag) ||
        !read_tag(request, "baseline", options->baseline) ||
        !check_baseline(request, entry->name, options->baseline) ||
        !gt_intake_can_start(request->node, entry, options, &request->error) ||
        !gt_subject_find_target(request, &asked))
        return false;
    /* What the CPU is called is not known until a runner has said so. */
    bool only_cpu =
        entry->op->device == GT_DEVICE_CPU && !gt_json_text(request->params, "target", NULL);
    if (asked.target[0] && !only_cpu && !gt_subject_choose_kind(request, &asked, options))
        return false;
    return shapes->count > 0 || take_winners(request, &asked, shapes);
}
