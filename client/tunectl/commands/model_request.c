#include "client/tunectl/commands/model_request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/model/model_families.h"
#include "client/tunectl/tables/family.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_SIZES = 64 };

typedef struct {
    int64_t items[MAX_SIZES];
    int count; /* 0 if the option is absent */
} size_list;

typedef struct {
    gt_session *session;
    gt_shape_request *request;
    const cJSON *given;
    cJSON *op, *gpus;
    const gt_engine *engine; /* or NULL */
    gt_model model;
    gt_layer whole; /* the model's, with what the command line overrides */
    const char *other_backend;
    gt_error refusal; /* the daemon's last */
} derivation;

static bool read_sizes(gt_session *session, gt_option_id id, size_list *sizes)
{
    const char *text = session->arguments->options[id].text;
    char *list = text ? gt_format("%s", text) : NULL;
    bool ok = true;
    *sizes = (size_list){.items = {1}};
    for (char *rest = list; ok && rest;) {
        const char *word = strsep(&rest, ",");
        int64_t size = 0;
        ok = sizes->count < MAX_SIZES && gt_parse_int(word + strspn(word, " "), &size) &&
             size > 0 && size <= INT32_MAX;
        if (ok)
            sizes->items[sizes->count++] = size;
    }
    free(list);
    return ok || gt_fail(&session->error,
                         "--%s takes up to %d positive integers such as 2,4,8, not '%.80s'",
                         gt_options[id].name, MAX_SIZES, text);
}

bool gt_read_splits(gt_session *session, gt_split_list *splits)
{
    size_list tps, eps;
    *splits = (gt_split_list){0};
    if (!read_sizes(session, GT_OPT_TP, &tps) || !read_sizes(session, GT_OPT_EP, &eps))
        return false;
    splits->items = gt_alloc_array((size_t)MAX_SIZES * MAX_SIZES, sizeof *splits->items);
    for (int t = 0; t == 0 || t < tps.count; t++)
        for (int e = 0; e == 0 || e < eps.count; e++)
            splits->items[splits->count++] =
                (gt_split){tps.count ? tps.items[t] : eps.items[e], eps.items[e]};
    return true;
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

const char *gt_device_in_mind(const gt_session *session, const cJSON *gpus)
{
    const char *target = session->arguments->options[GT_OPT_TARGET].text;
    if (target)
        return target;
    return gpus->child ? gpus->child->valuestring : "";
}

bool gt_daemon_takes(gt_session *session, const char *op, const cJSON *shape, gt_error *why)
{
    cJSON *params = gt_dry_run_params(op);
    gt_json_set(params, "shapes", gt_json_copy(shape));
    cJSON *result = NULL;
    bool refused = gt_call(session, "tune", params, &result) == GT_EXIT_BAD_INPUT;
    if (refused)
        *why = session->error;
    session->error.message[0] = '\0';
    cJSON_Delete(result);
    cJSON_Delete(params);
    return !refused;
}

/* {"tp": N, "ep": N}, as far as the command line has them. */
static cJSON *describe_split(const gt_arguments *arguments, gt_split split)
{
    cJSON *sizes = gt_must(cJSON_CreateObject());
    if (gt_given(arguments, GT_OPT_TP) || !gt_given(arguments, GT_OPT_EP))
        gt_json_set(sizes, "tp", gt_json_from_int(split.tp));
    if (gt_given(arguments, GT_OPT_EP))
        gt_json_set(sizes, "ep", gt_json_from_int(split.ep));
    return sizes;
}

/* Takes `shape`. */
static void skip(derivation *job, cJSON *shape, const cJSON *sizes, const char *why)
{
    cJSON *entry = gt_must(cJSON_CreateObject());
    for (const cJSON *size = sizes->child; size; size = size->next)
        gt_json_set(shape, size->string, gt_json_copy(size));
    gt_json_set(entry, "shape", shape);
    cJSON_AddStringToObject(entry, "why", why);
    cJSON_AddItemToArray(job->request->skipped, entry);
}

/* Takes `shape`. */
static void offer(derivation *job, cJSON *shape, const cJSON *sizes)
{
    if (!gt_daemon_takes(job->session, job->session->arguments->words[0], shape, &job->refusal)) {
        skip(job, shape, sizes, job->refusal.message);
        return;
    }
    char *label = gt_format("%s", "");
    for (const cJSON *size = sizes->child; size; size = size->next)
        gt_extend(&label, " ", "%s %d", size->string, size->valueint);
    char *words = gt_fields_words(shape, gt_json_get(job->op, "shape"));
    gt_complain(&job->session->err, GT_PLAIN, "%s: %s", label, words);
    free(words);
    free(label);
    cJSON_AddItemToArray(cJSON_GetObjectItem(job->request->params, "shapes"), shape);
}

/* Such an op has all the experts, and the number of GPUs. */
static void derive_exchange(derivation *job, gt_split split, const cJSON *sizes)
{
    int64_t gpus = split.ep > 1 ? split.ep : split.tp;
    cJSON *shape = gt_layer_shape(&job->whole, job->op, job->given);
    if (gpus > 1 && !cJSON_GetObjectItem(job->given, "ep_size"))
        gt_json_set(shape, "ep_size", gt_json_from_int(gpus));
    gt_error why;
    gt_error_set(&why, "the number of experts %" PRId64 " does not divide by %s %" PRId64,
                 job->whole.experts, split.ep > 1 ? "ep" : "tp", gpus);
    if (job->whole.experts % gpus != 0)
        skip(job, shape, sizes, why.message);
    else
        offer(job, shape, sizes);
}

static void derive_shares(derivation *job, gt_split split, const cJSON *sizes)
{
    gt_layer shares[GT_MAX_SHARES];
    gt_error why;
    int count = gt_engine_split(job->engine, &job->model, &job->whole, split, shares, &why);
    if (count == 0)
        skip(job, gt_layer_shape(&job->whole, job->op, job->given), sizes, why.message);
    for (int i = 0; i < count; i++)
        offer(job, gt_layer_shape(&shares[i], job->op, job->given), sizes);
    if (count > 0 && job->engine && !job->other_backend)
        job->other_backend = gt_engine_other_backend(job->engine, &shares[0],
                                                     gt_device_in_mind(job->session, job->gpus));
    if (split.tp > split.ep && !job->model.layer.intermediate)
        gt_model_note(&job->model,
                      "intermediate is taken as each GPU's share, and not divided by tp");
    if (split.ep > 1 && !job->model.layer.experts)
        gt_model_note(&job->model, "experts is taken as each GPU's share, and not divided by ep; "
                                   "global_experts=N gives the model's number");
}

void gt_print_model_notes(gt_session *session, const gt_model *model)
{
    const cJSON *note = NULL;
    cJSON_ArrayForEach(note, model->notes)
    {
        gt_complain(&session->err, GT_WARN, "note: %s", note->valuestring);
    }
}

void gt_warn_of_other_weights(gt_session *session, const gt_model *model, const gt_layer *tuned)
{
    const gt_layer *own = &model->layer;
    if (*model->foreign_weights.message)
        gt_complain(&session->err, GT_WARN,
                    "warning: the engine will not use the results for this checkpoint: %s",
                    model->foreign_weights.message);
    else if (gt_quant_group(own->quant) && !gt_quant_group(tuned->quant))
        gt_complain(&session->err, GT_WARN,
                    "warning: the engine will not use the results for this checkpoint: its experts "
                    "are stored in 4 bits (%s), and these shapes are for %s",
                    gt_layer_weights(own), gt_layer_weights(tuned));
    else if (own->dtype && strcmp(gt_layer_weights(own), gt_layer_weights(tuned)) != 0)
        gt_complain(&session->err, GT_WARN,
                    "warning: this checkpoint's experts are %s, and these shapes are for %s; the "
                    "engine uses the results only if it runs them so",
                    gt_layer_weights(own), gt_layer_weights(tuned));
}

static gt_exit derive_all(derivation *job, const gt_split_list *splits)
{
    gt_session *session = job->session;
    gt_local_gpus(session, &job->gpus);
    for (const gt_split *split = splits->items; split < splits->items + splits->count; split++) {
        cJSON *sizes = describe_split(session->arguments, *split);
        if (gt_op_communicates(job->op))
            derive_exchange(job, *split, sizes);
        else
            derive_shares(job, *split, sizes);
        cJSON_Delete(sizes);
    }
    /* A mistake in an explicit axis spoils every split alike. */
    if (*job->refusal.message && !gt_json_get(job->request->params, "shapes")->child)
        return gt_refuse(session, "%s", job->refusal.message);
    gt_print_model_notes(session, &job->model);
    if (!gt_op_communicates(job->op))
        gt_warn_of_other_weights(session, &job->model, &job->whole);
    if (job->other_backend)
        gt_complain(&session->err, GT_WARN,
                    "warning: %s may pick a back end other than Triton and ignore these tables: "
                    "%s. Start it with %s",
                    job->engine->title, job->other_backend, job->engine->triton_flag);
    return GT_EXIT_DONE;
}

static bool is_requested(const derivation *job, const cJSON *shape)
{
    for (const cJSON *other = gt_first_of(job->request->params, "shapes"); other;
         other = other->next)
        if (cJSON_Compare(other, shape, true))
            return true;
    return false;
}

/* These kernels have no experts, so only tp splits them. */
static gt_exit derive_family(derivation *job, const gt_family *family, const gt_split_list *splits)
{
    const gt_arguments *arguments = job->session->arguments;
    for (const gt_split *split = splits->items; split < splits->items + splits->count; split++) {
        cJSON *shapes = gt_model_family_shapes(arguments->options[GT_OPT_MODEL].text, family->op,
                                               split->tp, &job->session->error);
        if (!shapes)
            return GT_EXIT_BAD_INPUT;
        cJSON *sizes = describe_split(arguments, *split);
        for (cJSON *shape = shapes->child; shape; shape = shape->next) {
            for (const cJSON *axis = job->given->child; axis; axis = axis->next)
                gt_override_axis(shape, axis);
            if (!is_requested(job, shape))
                offer(job, gt_json_copy(shape), sizes);
        }
        cJSON_Delete(sizes);
        cJSON_Delete(shapes);
    }
    if (*job->refusal.message && !gt_first_of(job->request->params, "shapes"))
        return gt_refuse(job->session, "%s", job->refusal.message);
    return GT_EXIT_DONE;
}

/* Adds to the session's error, if fused_moe can run the layer that the engine has no table for. */
static void advise_own_op(const derivation *job)
{
    gt_error refusal = job->session->error, ignored;
    cJSON *own = gt_peek_op(job->session, "fused_moe");
    bool suits = gt_layer_suits(&job->whole, own, job->given, &ignored);
    gt_error_set(&job->session->error, "%s%s", refusal.message,
                 suits ? "; tune fused_moe, which vLLM runs on Hopper GPUs through the plug-in "
                         "(GPUTUNE_ENABLE=1)"
                       : "");
    cJSON_Delete(own);
}

static bool read_model(derivation *job)
{
    gt_session *session = job->session;
    bool weights = gt_json_get(gt_json_get(job->op, "shape"), "intermediate") != NULL;
    if (!gt_model_read(session->arguments->options[GT_OPT_MODEL].text, job->given, weights,
                       &job->model, &session->error))
        return false;
    job->engine = gt_engine_of(gt_json_text(job->op, "name", ""));
    job->whole = job->model.layer;
    gt_layer_override(&job->whole, job->given);
    if (!gt_engine_reads_tables(job->engine, &job->whole, &session->error)) {
        advise_own_op(job);
        return false;
    }
    return gt_layer_suits(&job->whole, job->op, job->given, &session->error);
}

gt_exit gt_model_request_read(gt_session *session, const cJSON *given, gt_shape_request *request)
{
    const gt_arguments *arguments = session->arguments;
    if (!gt_given(arguments, GT_OPT_MODEL))
        return gt_refuse(session, "--tp and --ep split a model; name it with --model PATH");
    if (gt_given(arguments, GT_OPT_SHAPES))
        return gt_refuse(session, "give --model or --shapes, not both");
    gt_split_list splits;
    if (!gt_read_splits(session, &splits))
        return GT_EXIT_BAD_INPUT;
    derivation job = {.session = session, .request = request, .given = given};
    gt_exit status = gt_fetch_op(session, arguments->words[0], &job.op);
    const gt_family *family = gt_family_of_op(arguments->words[0]);
    if (status == GT_EXIT_DONE && family)
        status = derive_family(&job, family, &splits);
    else if (status == GT_EXIT_DONE)
        status = read_model(&job) ? derive_all(&job, &splits) : GT_EXIT_BAD_INPUT;
    free(splits.items);
    gt_model_free(&job.model);
    cJSON_Delete(job.op);
    cJSON_Delete(job.gpus);
    return status;
}
