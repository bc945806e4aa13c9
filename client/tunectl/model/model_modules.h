/* Whether a quantisation config's name or pattern of modules, which may be NULL, means the routed
 * experts. The modules' real names are not in a config, so this goes by the words in it. */
#pragma once

#include <stdbool.h>

bool gt_names_routed_experts(const char *module);

/* Those of every layer, such as "re:.*mlp.experts.*". */
bool gt_names_all_routed_experts(const char *module);

/* Attention, shared experts, the head and the like, and not the routed experts. */
bool gt_names_other_modules(const char *module);
