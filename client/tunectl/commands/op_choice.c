#include "client/tunectl/commands/op_choice.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/model_request.h"
#include "client/tunectl/model/installed.h"
#include "client/tunectl/model/model_families.h"
#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/moe_shipped.h"
#include "schema/util/memory.h"

static const char own_op[] = "fused_moe", mamba_op[] = "vllm_ssu";
static const char lora_ops[] = "vllm_lora_shrink,vllm_lora_expand";

typedef struct {
    gt_session *session;
    const char *path; /* of the model */
    cJSON *given, *gpus;
    gt_split_list splits;
    gt_model model;
    gt_layer whole;      /* the model's, with what the command line overrides */
    gt_error no_experts; /* why the model has no expert layer to tune, or "" */
    bool mamba;
    bool installed[GT_ENGINE_COUNT];
    char **ops;
} chooser;

static void choose(const chooser *self, const char *op, const char *why)
{
    gt_complain(&self->session->err, GT_PLAIN, "chose %s: %s", op, why);
    gt_extend(self->ops, ",", "%s", op);
}

static void leave(const chooser *self, const char *op, const char *why)
{
    gt_complain(&self->session->err, GT_PLAIN, "left %s: %s", op, why);
}

/* The op's shapes on the GPUs of every split, which the caller deletes. If none, `why` says why. */
static cJSON *shapes_of(const chooser *self, const char *name, gt_error *why)
{
    cJSON *shapes = gt_must(cJSON_CreateArray());
    cJSON *op = gt_peek_op(self->session, name);
    bool suits = gt_engine_reads_tables(gt_engine_of(name), &self->whole, why) &&
                 gt_layer_suits(&self->whole, op, self->given, why);
    for (int i = 0; suits && i < self->splits.count; i++) {
        gt_layer shares[GT_MAX_SHARES];
        int count = gt_engine_split(gt_engine_of(name), &self->model, &self->whole,
                                    self->splits.items[i], shares, why);
        for (int j = 0; j < count; j++)
            cJSON_AddItemToArray(shapes, gt_layer_shape(&shares[j], op, self->given));
    }
    cJSON_Delete(op);
    return shapes;
}

static bool ships_down_table(const chooser *self, const gt_engine *engine, const cJSON *shapes)
{
    char *folder = gt_engine_shipped_folder(engine);
    const char *device = gt_device_in_mind(self->session, self->gpus);
    bool ships = false;
    gt_moe_name name;
    for (const cJSON *shape = shapes->child;
         folder && !ships && shape && gt_moe_name_of(shape, device, engine->sglang, &name);
         shape = shape->next) {
        name.down = true;
        char *file = gt_moe_name_print(&name, engine->sglang);
        cJSON *shipped = gt_shipped_names(folder, name.device);
        ships = gt_json_get(shipped, file) != NULL;
        cJSON_Delete(shipped);
        free(file);
    }
    free(folder);
    return ships;
}

/* The pair's constraints say for which shapes the engine reads a _down table. */
static bool pair_takes(const chooser *self, const gt_engine *engine, const cJSON *shapes,
                       gt_error *why)
{
    const cJSON *shape = shapes->child;
    while (shape && gt_daemon_takes(self->session, engine->pair_op, shape, why))
        shape = shape->next;
    return !shape;
}

/* Where the engine runs a pair of tables, one table alone is not what it would serve. */
static void judge_engine(const chooser *self, const gt_engine *engine)
{
    gt_error why;
    cJSON *shapes = shapes_of(self, engine->op, &why);
    gt_error unpaired = {""};
    if (shapes->child && pair_takes(self, engine, shapes, &unpaired) &&
        !ships_down_table(self, engine, shapes))
        gt_error_set(&unpaired,
                     "found no _down table that %s ships for this model and GPU; to add one, "
                     "which takes longer, name this op",
                     engine->title);
    if (!shapes->child) {
        leave(self, engine->op, why.message);
    } else if (*unpaired.message) {
        gt_error_set(&why, "%s is installed", engine->title);
        choose(self, engine->op, why.message);
        leave(self, engine->pair_op, unpaired.message);
    } else {
        gt_error_set(&why, "%s ships a _down table for this model and GPU", engine->title);
        choose(self, engine->pair_op, why.message);
        leave(self, engine->op, "it tunes only one table of the two");
    }
    cJSON_Delete(shapes);
}

static void judge_own_op(const chooser *self)
{
    const char *enable = getenv("GPUTUNE_ENABLE");
    gt_error why;
    cJSON *shapes = shapes_of(self, own_op, &why);
    if (!enable || strcmp(enable, "1") != 0)
        leave(self, own_op, "an engine runs it only with GPUTUNE_ENABLE=1");
    else if (!shapes->child)
        leave(self, own_op, why.message);
    else if (!self->installed[GT_VLLM] && gt_quant_group(self->whole.quant))
        leave(self, own_op, "only vLLM's plug-in takes 4-bit experts");
    /* vLLM applies such weights itself, so the plug-in's shape is another. */
    else if (!self->installed[GT_VLLM] || self->whole.weight_on_input)
        leave(self, own_op, "the plug-in tunes it when the engine starts");
    else
        choose(self, own_op, "GPUTUNE_ENABLE=1 makes vLLM run it");
    cJSON_Delete(shapes);
}

static void judge_expert_ops(const chooser *self)
{
    if (*self->no_experts.message) {
        leave(self, "the MoE ops", self->no_experts.message);
        return;
    }
    for (int i = 0; i < GT_ENGINE_COUNT; i++) {
        gt_error why;
        gt_error_set(&why, "%s is not installed", gt_engines[i].title);
        if (self->installed[i])
            judge_engine(self, &gt_engines[i]);
        else
            leave(self, gt_engines[i].op, why.message);
    }
    judge_own_op(self);
}

static void judge_mamba(const chooser *self)
{
    gt_error why;
    cJSON *shapes = gt_model_family_shapes(self->path, mamba_op, 1, &why);
    cJSON *op = gt_peek_op(self->session, mamba_op);
    const cJSON *foreign = self->given->child;
    while (foreign && cJSON_GetObjectItem(gt_json_get(op, "shape"), foreign->string))
        foreign = foreign->next;
    if (!self->installed[GT_VLLM]) {
        leave(self, mamba_op, "vLLM is not installed");
    } else if (!shapes) {
        leave(self, mamba_op, why.message);
    } else if (foreign) {
        gt_error_set(&why, "it has no axis %s; run 'tunectl tune %s --model %s'", foreign->string,
                     mamba_op, self->path);
        leave(self, mamba_op, why.message);
    } else {
        choose(self, mamba_op, "the model has Mamba-2 layers");
    }
    cJSON_Delete(op);
    cJSON_Delete(shapes);
}

/* A model's config does not say whether it is served with adapters, nor of what rank. */
static void mention_lora(const chooser *self)
{
    const char *tp = self->session->arguments->options[GT_OPT_TP].text;
    gt_error ignored;
    cJSON *shapes = gt_model_family_shapes(self->path, "vllm_lora_shrink", 1, &ignored);
    char *layers = shapes
                       ? gt_format("--model %s%s%s", self->path, tp ? " --tp " : "", tp ? tp : "")
                       : gt_format("hidden=N slices=N");
    gt_complain(&self->session->err, GT_PLAIN,
                "left the LoRA tables: vLLM reads them only with --enable-lora; for that, run "
                "'tunectl tune %s %s rank=N max_loras=N'",
                lora_ops, layers);
    free(layers);
    cJSON_Delete(shapes);
}

/* A mistake in the command is no reason to leave one op and tune another. */
static bool read_command(chooser *self)
{
    const gt_arguments *typed = self->session->arguments;
    gt_error *error = &self->session->error;
    if (strcmp(self->path, "-") == 0)
        return gt_fail(error, "without an op the model is read several times, so give --model a "
                              "file in place of '-'");
    self->given = gt_axes_parse(typed->words, typed->word_count, true, error);
    gt_model_reader reader = {.error = error};
    bool ok = self->given && gt_read_splits(self->session, &self->splits) &&
              gt_model_reader_open(&reader, self->path);
    self->mamba = gt_model_has_mamba(&reader);
    gt_model_reader_close(&reader);
    return ok;
}

static gt_exit judge_all(chooser *self)
{
    gt_exit status = gt_local_gpus(self->session, &self->gpus);
    if (status != GT_EXIT_DONE)
        return status;
    if (gt_model_read(self->path, self->given, true, &self->model, &self->no_experts)) {
        self->whole = self->model.layer;
        gt_layer_override(&self->whole, self->given);
    }
    judge_expert_ops(self);
    if (self->mamba)
        judge_mamba(self);
    if (self->installed[GT_VLLM])
        mention_lora(self);
    return **self->ops ? GT_EXIT_DONE
                       : gt_refuse(self->session, "nothing is left to tune for this model");
}

gt_exit gt_choose_ops(gt_session *session, char **ops)
{
    chooser self = {
        .session = session, .path = session->arguments->options[GT_OPT_MODEL].text, .ops = ops};
    *ops = gt_format("%s", "");
    for (int i = 0; i < GT_ENGINE_COUNT; i++)
        self.installed[i] = gt_engine_installed(&gt_engines[i]);
    if (!self.installed[GT_VLLM] && !self.installed[GT_SGLANG])
        return gt_refuse(session,
                         "python3 has neither vLLM nor SGLang; set %s or %s to the python that "
                         "runs yours, or name an op: %s, %s or %s",
                         gt_vllm->python_variable, gt_sglang->python_variable, gt_vllm->op,
                         gt_sglang->op, own_op);
    gt_exit status = read_command(&self) ? judge_all(&self) : GT_EXIT_BAD_INPUT;
    gt_model_free(&self.model);
    free(self.splits.items);
    cJSON_Delete(self.gpus);
    cJSON_Delete(self.given);
    return status;
}
