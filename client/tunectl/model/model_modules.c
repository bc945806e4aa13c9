#include "client/tunectl/model/model_modules.h"

#include <string.h>

#include "client/tunectl/model/model_fields.h"

static bool contains_any(const char *module, const char *const *words)
{
    while (*words && !strstr(module, *words))
        words++;
    return *words;
}

bool gt_names_routed_experts(const char *module)
{
    return module && strstr(module, "experts") && !strstr(module, "shared_expert");
}

bool gt_names_all_routed_experts(const char *module)
{
    if (!gt_names_routed_experts(module) || strpbrk(module, "0123456789") ||
        contains_any(module, WORDS("mtp", "share", "vis")))
        return false;
    const char *rest = strstr(module, "experts") + strlen("experts");
    return rest[strspn(rest, ".*\\$")] == '\0';
}

bool gt_names_other_modules(const char *module)
{
    if (!module || gt_names_routed_experts(module) || strstr(module, "(?!"))
        return false;
    /* Another branch of the pattern may match the experts. */
    if (strchr(module, '|') &&
        contains_any(module, WORDS("mlp", "moe", "ffn", "expert", "gate", "up", "down")))
        return false;
    return contains_any(module, WORDS("attn", "attention", "q_proj", "k_proj", "v_proj", "o_proj",
                                      "shared_expert", "lm_head", "embed", "vis", "mtp"));
}
