#include "client/tunectl/commands/listed_ops.h"

#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"

gt_exit gt_name_listed_ops(gt_session *session, char **names)
{
    const gt_arguments *arguments = session->arguments;
    *names = gt_format("%s", "");
    if (arguments->word_count > 0 || gt_given(arguments, GT_OPT_SHAPES) ||
        gt_given(arguments, GT_OPT_MODEL))
        return gt_refuse(session, "--all takes the ops and shapes from the manifests, so give no "
                                  "op, axis, --shapes or --model with it");
    cJSON *ops = NULL;
    gt_exit status = gt_call(session, "ops", NULL, &ops);
    const cJSON *op = NULL;
    cJSON_ArrayForEach(op, ops)
    {
        const char *name = gt_json_text(op, "name", "");
        if (gt_text_is(op, "state", "broken"))
            gt_complain(&session->err, GT_WARN, "passing over %s, which is broken: %s", name,
                        gt_json_text(op, "reason", ""));
        else if (gt_json_get(op, "listed_shapes"))
            gt_extend(names, ",", "%s", name);
    }
    cJSON_Delete(ops);
    if (status == GT_EXIT_DONE && !**names)
        return gt_refuse(session, "no op lists its shapes: run 'tunectl capture DIR -- COMMAND', "
                                  "and give the daemon --ops DIR");
    return status;
}
