#include "client/tunectl/commands/model_request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/model/model_shapes.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_SPLITS = 64 };

typedef struct {
    gt_session *session;
    gt_shape_request *request;
    const cJSON *given;
    gt_split splits[MAX_SPLITS];
    int split_count;
    cJSON *op;
    gt_model model;
    const char *warning;
} derivation;

static gt_exit read_splits(derivation *job)
{
    gt_session *session = job->session;
    const gt_arguments *arguments = session->arguments;
    bool by_expert = gt_given(arguments, GT_OPT_EP);
    if (by_expert && gt_given(arguments, GT_OPT_TP))
        return gt_refuse(session, "give --tp or --ep, not both: tp divides each expert, and ep "
                                  "divides their number");
    const char *kind = by_expert ? "ep" : "tp";
    const char *text = arguments->options[by_expert ? GT_OPT_EP : GT_OPT_TP].text;
    char *list = gt_format("%s", text ? text : "1");
    bool ok = true;
    for (char *rest = list; ok && rest;) {
        const char *word = strsep(&rest, ",");
        gt_split split = {kind, 0};
        ok = job->split_count < MAX_SPLITS && gt_parse_int(word + strspn(word, " "), &split.ways) &&
             split.ways > 0;
        if (ok)
            job->splits[job->split_count++] = split;
    }
    free(list);
    return ok ? GT_EXIT_DONE
              : gt_refuse(session,
                          "--%s takes up to %d positive integers such as 2,4,8, not '%.80s'", kind,
                          MAX_SPLITS, text);
}

gt_exit gt_local_gpus(gt_session *session, cJSON **names)
{
    *names = gt_must(cJSON_CreateArray());
    cJSON *status = NULL;
    gt_exit outcome = gt_call(session, "status", NULL, &status);
    const cJSON *devices = gt_json_get(status, "devices");
    const cJSON *device = NULL;
    cJSON_ArrayForEach(device, devices)
    {
        if (gt_text_is(device, "kind", "gpu"))
            cJSON_AddItemToArray(*names, cJSON_CreateString(gt_json_text(device, "name", "")));
    }
    cJSON_Delete(status);
    return outcome;
}

/* Only the daemon knows the op's constraints and the GPUs' memory. */
static void ask_daemon(gt_session *session, const cJSON *shape, gt_error *why)
{
    cJSON *params = gt_op_params(session->arguments);
    cJSON_AddTrueToObject(params, "dry_run");
    gt_json_set(params, "shapes", gt_json_copy(shape));
    cJSON *result = NULL;
    if (gt_call(session, "tune", params, &result) == GT_EXIT_BAD_INPUT)
        *why = session->error;
    session->error.message[0] = '\0';
    cJSON_Delete(result);
    cJSON_Delete(params);
}

static void skip(derivation *job, cJSON *shape, gt_split split, const char *why)
{
    cJSON *entry = gt_must(cJSON_CreateObject());
    gt_json_set(shape, split.kind, gt_json_from_int(split.ways));
    gt_json_set(entry, "shape", shape);
    cJSON_AddStringToObject(entry, "why", why);
    cJSON_AddItemToArray(job->request->skipped, entry);
}

/* False if the daemon refused the shape; then `refusal` says why. */
static bool derive(derivation *job, gt_split split, const char *device, gt_error *refusal)
{
    gt_error why;
    cJSON *shape = gt_model_shape(&job->model, job->op, job->given, split, &why);
    bool divides = !why.message[0];
    if (divides)
        ask_daemon(job->session, shape, &why);
    if (why.message[0]) {
        skip(job, shape, split, why.message);
        if (divides)
            *refusal = why;
        return !divides;
    }
    char *words = gt_fields_words(shape, gt_json_get(job->op, "shape"));
    gt_complain(&job->session->err, GT_PLAIN, "%s %" PRId64 ": %s", split.kind, split.ways, words);
    free(words);
    if (!job->warning)
        job->warning = gt_backend_warning(gt_json_text(job->op, "name", ""), shape, split, device);
    cJSON_AddItemToArray(cJSON_GetObjectItem(job->request->params, "shapes"), shape);
    return true;
}

void gt_print_model_notes(gt_session *session, const gt_model *model)
{
    const cJSON *note = NULL;
    cJSON_ArrayForEach(note, model->notes)
    {
        gt_complain(&session->err, GT_WARN, "note: %s", note->valuestring);
    }
}

static void warn_of_backend(const derivation *job)
{
    bool vllm = gt_text_is(job->op, "name", "vllm_moe");
    gt_complain(&job->session->err, GT_WARN,
                "warning: %s may pick a back end other than Triton and ignore these tables: %s. "
                "Check its log, or start it with %s triton",
                vllm ? "vLLM" : "SGLang", job->warning,
                vllm ? "--moe-backend" : "--moe-runner-backend");
}

static gt_exit derive_all(derivation *job)
{
    gt_session *session = job->session;
    cJSON *gpus = NULL;
    gt_local_gpus(session, &gpus);
    const char *device = gpus->child ? gpus->child->valuestring : "";
    gt_error refusal = {""};
    bool refused = false;
    for (int i = 0; i < job->split_count; i++)
        refused |= !derive(job, job->splits[i], device, &refusal);
    cJSON_Delete(gpus);
    gt_print_model_notes(session, &job->model);
    if (job->warning)
        warn_of_backend(job);
    /* A mistake in an explicit axis spoils every split alike. */
    if (refused && !gt_json_get(job->request->params, "shapes")->child)
        return gt_refuse(session, "%s", refusal.message);
    return GT_EXIT_DONE;
}

gt_exit gt_model_request_read(gt_session *session, const cJSON *given, gt_shape_request *request)
{
    const gt_arguments *arguments = session->arguments;
    if (!gt_given(arguments, GT_OPT_MODEL))
        return gt_refuse(session, "--tp and --ep split a model; name it with --model PATH");
    if (gt_given(arguments, GT_OPT_SHAPES))
        return gt_refuse(session, "give --model or --shapes, not both");
    derivation job = {.session = session, .request = request, .given = given};
    gt_exit status = read_splits(&job);
    if (status == GT_EXIT_DONE)
        status = gt_fetch_op(session, arguments->words[0], &job.op);
    bool weights = gt_json_get(gt_json_get(job.op, "shape"), "intermediate") != NULL;
    if (status == GT_EXIT_DONE && !(gt_model_read(arguments->options[GT_OPT_MODEL].text, given,
                                                  weights, &job.model, &session->error) &&
                                    gt_model_suits(&job.model, job.op, given, &session->error)))
        status = GT_EXIT_BAD_INPUT;
    if (status == GT_EXIT_DONE)
        status = derive_all(&job);
    gt_model_free(&job.model);
    cJSON_Delete(job.op);
    return status;
}
