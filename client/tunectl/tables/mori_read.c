#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/mori.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

const gt_mori_phase gt_mori_phases[2] = {{"mori_dispatch", "dispatch", "dispatch_rules", false},
                                         {"mori_combine", "combine", "combine_rules", true}};
const char *const gt_mori_params[3] = {"block_num", "rdma_block_num", "warp_per_block"};

typedef struct {
    const gt_json_file *file;
    gt_import *import;
    gt_error *error;
    cJSON *head; /* the file with its lists of rules emptied */
    char *target;
} mori_reader;

static bool is_set(const cJSON *object, const char *key)
{
    return gt_json_get(object, key) && !cJSON_IsNull(gt_json_get(object, key));
}

static bool complain(const mori_reader *self, const cJSON *object, const char *key,
                     const char *wanted)
{
    const cJSON *item = gt_json_get(object, key);
    return gt_fail_at(self->file, item ? item : object, self->error, "\"%s\" %s %s", key,
                      item ? "must be" : "is missing; it must be", wanted);
}

static bool need_int(const mori_reader *self, const cJSON *object, const char *key, int least)
{
    return gt_json_whole(object, key, -1) >= least ||
           complain(self, object, key, least ? "a positive integer" : "an integer from 0");
}

static bool need_word(const mori_reader *self, const cJSON *object, const char *key)
{
    const char *text = gt_json_text(object, key, "");
    return gt_mori_word(text, strlen(text)) ||
           complain(self, object, key, "a word of letters, digits and '_'");
}

static bool check_head(const mori_reader *self)
{
    const cJSON *root = self->file->root;
    if (!gt_text_is(root, "version", "1.0"))
        return complain(self, root, "version", "\"1.0\"");
    if (!need_word(self, root, "gpu_arch") || !need_word(self, root, "kernel_type") ||
        !need_int(self, root, "ep_size", 1) ||
        (is_set(root, "gpu_model") && !need_word(self, root, "gpu_model")) ||
        (is_set(root, "quant_type") && !need_word(self, root, "quant_type")))
        return false;
    bool early = gt_json_get(root, "dispatch_rules") || gt_json_get(root, "combine_rules");
    if (early && (gt_json_get(root, "rules") || gt_json_get(root, "phase")))
        return gt_fail_at(self->file, root, self->error,
                          "it mixes MORI's two forms: keep \"phase\" and \"rules\", or else "
                          "\"dispatch_rules\" and \"combine_rules\"");
    if (early)
        return true;
    if (!gt_text_is(root, "phase", "dispatch") && !gt_text_is(root, "phase", "combine"))
        return complain(self, root, "phase", "\"dispatch\" or \"combine\"");
    return gt_json_get(root, "rules") || complain(self, root, "rules", "a list");
}

static bool check_rule(const mori_reader *self, const cJSON *rule)
{
    if (!cJSON_IsObject(rule))
        return gt_fail_at(self->file, rule, self->error, "a rule must be an object");
    if (is_set(rule, "zero_copy") && !cJSON_IsBool(gt_json_get(rule, "zero_copy")))
        return complain(self, rule, "zero_copy", "true or false");
    if (is_set(rule, "bandwidth_gbps") && gt_json_number(rule, "bandwidth_gbps", -1) < 0)
        return complain(self, rule, "bandwidth_gbps", "a number from 0");
    return need_word(self, rule, "dtype") && need_int(self, rule, "num_tokens", 1) &&
           need_int(self, rule, "hidden_dim", 1) && need_int(self, rule, "block_num", 1) &&
           need_int(self, rule, "rdma_block_num", 0) && need_int(self, rule, "warp_per_block", 1) &&
           (!is_set(rule, "topk") || need_int(self, rule, "topk", 1)) &&
           (!is_set(rule, "quant_type") || need_word(self, rule, "quant_type"));
}

static void fill_shape(const mori_reader *self, const gt_mori_phase *phase, const cJSON *rule,
                       cJSON *shape)
{
    const char *spelling = gt_json_text(rule, "dtype", "");
    const gt_dtype *dtype = gt_dtype_find(spelling);
    gt_json_set(shape, "num_tokens", gt_json_copy(gt_json_get(rule, "num_tokens")));
    gt_json_set(shape, "hidden_dim", gt_json_copy(gt_json_get(rule, "hidden_dim")));
    cJSON_AddStringToObject(shape, "dtype", dtype ? dtype->name : spelling);
    gt_json_set(shape, "topk", gt_json_from_int(gt_json_whole(rule, "topk", 0)));
    gt_json_set(shape, "kernel_type", gt_json_copy(gt_json_get(self->head, "kernel_type")));
    gt_json_set(shape, "ep_size", gt_json_copy(gt_json_get(self->head, "ep_size")));
    if (!phase->combine)
        return;
    const char *quant = gt_json_text(self->head, "quant_type", "none");
    cJSON_AddBoolToObject(shape, "zero_copy", gt_flag(rule, "zero_copy"));
    cJSON_AddStringToObject(shape, "quant_type", gt_json_text(rule, "quant_type", quant));
}

static bool read_rule(const mori_reader *self, const gt_mori_phase *phase, const cJSON *rule)
{
    cJSON *row = NULL;
    if (check_rule(self, rule))
        row = gt_import_add(self->import, self->file, rule, phase->op, self->target, self->error);
    if (!row)
        return false;
    fill_shape(self, phase, rule, cJSON_GetObjectItem(row, "shape"));
    for (size_t i = 0; i < GT_COUNT(gt_mori_params); i++)
        gt_json_set(cJSON_GetObjectItem(row, "config"), gt_mori_params[i],
                    gt_json_copy(gt_json_get(rule, gt_mori_params[i])));
    cJSON_AddNumberToObject(row, "rank", gt_json_number(rule, "bandwidth_gbps", 0));
    cJSON *provenance = cJSON_GetObjectItem(row, "provenance");
    cJSON_AddNumberToObject(provenance, "position", (double)self->import->count);
    gt_json_set(provenance, "head", gt_json_copy(self->head));
    gt_json_set(provenance, "row", gt_json_copy(rule));
    return true;
}

static bool read_phase(const mori_reader *self, const gt_mori_phase *phase)
{
    const cJSON *root = self->file->root;
    const char *key = gt_text_is(root, "phase", phase->name) ? "rules" : phase->early_list;
    const cJSON *rules = gt_json_get(root, key);
    if (rules && !cJSON_IsArray(rules))
        return complain(self, root, key, "a list");
    for (const cJSON *rule = rules ? rules->child : NULL; rule; rule = rule->next)
        if (!read_rule(self, phase, rule))
            return false;
    return true;
}

static cJSON *head_of(const cJSON *root)
{
    cJSON *head = gt_must(cJSON_CreateObject());
    for (const cJSON *item = root->child; item; item = item->next) {
        bool rules = strcmp(item->string, "rules") == 0 ||
                     strcmp(item->string, gt_mori_phases[0].early_list) == 0 ||
                     strcmp(item->string, gt_mori_phases[1].early_list) == 0;
        cJSON_AddItemToObject(head, item->string,
                              rules ? gt_must(cJSON_CreateArray()) : gt_json_copy(item));
    }
    return head;
}

/* As AMD's driver names the GPU, where the head says which it is. */
static char *target_of(const cJSON *head)
{
    const char *arch = gt_json_text(head, "gpu_arch", "");
    const char *model = gt_json_text(head, "gpu_model", "");
    if (strncasecmp(model, "mi", 2) != 0)
        return gt_format("%s%s%s", arch, *model ? " " : "", model);
    char *target = gt_format("AMD Instinct %s", model);
    for (char *at = strrchr(target, ' '); at && *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return target;
}

/* Some files add words before their phase, such as _expert256_top8, and keep them. */
static char *source_of(const mori_reader *self)
{
    char *usual = gt_mori_file_name(self->head);
    const char *own = gt_base_name(self->file->path);
    const char *tail = strrchr(usual, '_');
    size_t length = strlen(own);
    bool longer = gt_json_get(self->head, "phase") && tail && length > strlen(usual) &&
                  strncmp(own, usual, (size_t)(tail + 1 - usual)) == 0 &&
                  strcmp(own + length - strlen(tail), tail) == 0 &&
                  gt_mori_word(own, length - strlen(".json"));
    char *source = gt_format(GT_MORI_SOURCE "%s", longer ? own : usual);
    free(usual);
    return source;
}

bool gt_mori_rows(const gt_json_file *file, const char *target, gt_import *import, gt_error *error)
{
    mori_reader self = {.file = file, .import = import, .error = error};
    if (!check_head(&self))
        return false;
    self.head = head_of(file->root);
    if (target)
        gt_mori_set_gpu(self.head, target);
    self.target = target ? gt_format("%s", target) : target_of(self.head);
    import->merge = "higher";
    import->source = source_of(&self);
    bool ok = read_phase(&self, &gt_mori_phases[0]) && read_phase(&self, &gt_mori_phases[1]);
    cJSON_Delete(self.head);
    free(self.target);
    return ok;
}

bool gt_mori_recognises(const gt_json_file *file)
{
    const cJSON *root = file->root;
    return gt_json_get(root, "gpu_arch") || gt_json_get(root, "dispatch_rules") ||
           (gt_json_get(root, "kernel_type") && gt_json_get(root, "ep_size"));
}

bool gt_mori_read(const gt_file_format *format, const gt_json_file *file,
                  const gt_import_options *options, gt_import *import, gt_error *error)
{
    (void)format;
    return gt_mori_rows(file, options->target, import, error);
}
