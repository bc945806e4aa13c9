#include "client/tunectl/tables/registry.h"

#include "client/tunectl/tables/fleet.h"
#include "client/tunectl/tables/moe_harm.h"
#include "client/tunectl/tables/moe_table.h"
#include "client/tunectl/tables/mori.h"
#include "schema/choices.h"
#include "schema/util/text.h"

const gt_file_format gt_vllm_format = {.name = "vllm",
                                       .op = "vllm_moe",
                                       .engine = &gt_engines[GT_VLLM],
                                       .indent = 4,
                                       .recognises = gt_moe_recognises,
                                       .read = gt_moe_read,
                                       .plan = gt_moe_plan,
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
