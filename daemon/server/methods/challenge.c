#include "daemon/server/methods/challenge.h"

#include "daemon/server/methods/subject.h"
#include "schema/ops/config.h"
#include "schema/util/json.h"

static bool check_constraints(const gt_entry *entry, const gt_shape_list *shapes,
                              const gt_config *config, gt_error *error)
{
    char text[GT_FIELDS_TEXT_SIZE];
    for (const gt_shape *shape = shapes->items; shape < shapes->items + shapes->count; shape++) {
        const char *broken = gt_constraints_broken(entry->constraints, shape, config);
        if (broken)
            return gt_fail(error, "the config does not fit %s: %s needs %s",
                           gt_shape_format(entry->op, shape, text), entry->name, broken);
    }
    return true;
}

bool gt_challenge_read(gt_request *request, const gt_entry *entry, const gt_shape_list *shapes,
                       gt_config *config, gt_job_options *options)
{
    gt_error *error = &request->error;
    if (!gt_config_read(entry->op, gt_json_get(request->params, "config"), config, error) ||
        !check_constraints(entry, shapes, config, error)) {
        request->code = GT_RPC_BAD_INPUT;
        return false;
    }
    options->config = config;
    options->proposal =
        cJSON_IsTrue(gt_json_get(request->params, "pin")) ? GT_PROPOSAL_PIN : GT_PROPOSAL_DUEL;
    if (!gt_json_text(request->params, "target", NULL))
        return true;
    gt_subject asked = {.store = request->node->store, .op = entry->op};
    return gt_subject_find_target(request, &asked) &&
           gt_subject_choose_kind(request, &asked, options);
}
