#include "client/tunectl/tables/registry.h"

#include "client/tunectl/tables/family_table.h"
#include "client/tunectl/tables/fleet.h"
#include "client/tunectl/tables/moe_harm.h"
#include "client/tunectl/tables/moe_table.h"
#include "client/tunectl/tables/mori.h"
#include "schema/choices.h"
#include "schema/util/text.h"

static bool recognises_vllm(const gt_json_file *file)
{
    return gt_family_of_file(file->path) || gt_moe_recognises(file);
}

static bool read_vllm(const gt_file_format *format, const gt_json_file *file,
                      const gt_import_options *options, gt_import *import, gt_error *error)
{
    if (gt_family_of_file(file->path))
        return gt_family_read(format, file, options, import, error);
    return gt_moe_read(format, file, options, import, error);
}

static void plan_vllm(const gt_file_format *format, const cJSON *rows,
                      const gt_export_options *options, gt_outputs *outputs)
{
    gt_moe_plan(format, rows, options, outputs);
    gt_family_plan(rows, options, outputs);
}

const gt_file_format gt_vllm_format = {.name = "vllm",
                                       .op = "vllm_moe",
                                       .engine = &gt_engines[GT_VLLM],
                                       .indent = 4,
                                       .recognises = recognises_vllm,
                                       .read = read_vllm,
                                       .plan = plan_vllm,
                                       .may_replace = gt_moe_may_replace};
const gt_file_format gt_sglang_format = {.name = "sglang",
                                         .op = "sglang_moe",
                                         .engine = &gt_engines[GT_SGLANG],
                                         .indent = 4,
                                         .recognises = gt_moe_recognises_sglang,
                                         .read = gt_moe_read,
                                         .plan = gt_moe_plan,
                                         .may_replace = gt_moe_may_replace};

const gt_file_format gt_mori_format = {.name = "mori",
                                       .indent = 2,
                                       .recognises = gt_mori_recognises,
                                       .read = gt_mori_read,
                                       .plan = gt_mori_plan,
                                       .merge = gt_mori_merge};
const gt_file_format gt_fleet_format = {.name = "gputune",
                                        .indent = 1,
                                        .recognises = gt_fleet_recognises,
                                        .read = gt_fleet_read,
                                        .plan = gt_fleet_plan};

/* In the order of detection: SGLang's files are vLLM's with more marks. */
static const gt_file_format *const FORMATS[] = {&gt_fleet_format, &gt_mori_format,
                                                &gt_sglang_format, &gt_vllm_format};

const gt_file_format *gt_file_format_named(const char *name, gt_error *error)
{
    gt_choices choices = {.typed = name};
    for (size_t i = GT_COUNT(FORMATS); i-- > 0;) {
        if (gt_equal_nocase(FORMATS[i]->name, name))
            return FORMATS[i];
        gt_choices_offer(&choices, FORMATS[i]->name);
    }
    gt_error_set(error, "unknown format '%.60s'; %s", name, gt_choices_advice(&choices));
    return NULL;
}

const gt_file_format *gt_file_format_of(const gt_json_file *file)
{
    for (size_t i = 0; i < GT_COUNT(FORMATS); i++)
        if (FORMATS[i]->recognises(file))
            return FORMATS[i];
    return NULL;
}
