/* AXIS=V[,V...] words. The daemon judges names and values; only their form is judged here. */
#pragma once

#include "schema/util/json.h"

/* An object of axis to text, or to an array of texts where there are several and `lists` allows
 * that. One word may hold several axes. NULL on failure. */
cJSON *gt_axes_parse(const char *const *words, int count, bool lists, gt_error *error);
