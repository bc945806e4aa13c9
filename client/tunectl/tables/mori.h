/* MORI's tuning tables. The current form has one file for each phase; the early form has both. */
#pragma once

#include "client/tunectl/tables/format.h"

#define GT_MORI_SOURCE "mori " /* before the file's name */

typedef struct {
    const char *op;
    const char *name;       /* the current form's "phase" */
    const char *early_list; /* the early form's key */
    bool combine;
} gt_mori_phase;

extern const gt_mori_phase gt_mori_phases[2];
/* The keys of a rule that make the config. */
extern const char *const gt_mori_params[3];

/* Checks all of a file, and gives its rules as rows. `target` may be NULL. */
bool gt_mori_rows(const gt_json_file *file, const char *target, gt_import *import, gt_error *error);

/* The name that MORI gives a file with this head. The caller frees it. */
char *gt_mori_file_name(const cJSON *head);
/* Letters, digits, '_' and '-' alone, so that it may be part of a file's name. */
bool gt_mori_word(const char *text, size_t length);
/* Sets gpu_arch and gpu_model. False if the target's architecture is not known. */
bool gt_mori_set_gpu(cJSON *head, const char *target);

bool gt_mori_recognises(const gt_json_file *file);
bool gt_mori_read(const gt_file_format *format, const gt_json_file *file,
                  const gt_import_options *options, gt_import *import, gt_error *error);
void gt_mori_plan(const gt_file_format *format, const cJSON *rows, const gt_export_options *options,
                  gt_outputs *outputs);
bool gt_mori_merge(const gt_json_file *existing, gt_output *output, gt_error *error);
