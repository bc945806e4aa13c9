/* Other tools' files, and our own, as rows of the socket's import and export
 * (docs/applications/socket.md). */
#pragma once

#include "client/tunectl/io/json_file.h"
#include "client/tunectl/io/text_file.h"
#include "client/tunectl/model/engine.h"

enum { GT_IMPORT_MAX_MIB = 32, GT_IMPORT_MAX_ROWS = 50000 };

typedef struct {
    const char *target;    /* replaces the file's own, or NULL */
    const cJSON *given;    /* axes from the command line, as text */
    const gt_model *model; /* or NULL */
    const cJSON *gpus;     /* the names of this node's */
} gt_import_options;

/* One file's rows. Start it with gt_import_new. */
typedef struct {
    cJSON *rows;
    const cJSON **items; /* the part of the file behind each row */
    size_t count, capacity;
    const char *merge;
    char *source;        /* of the rows that name none, or NULL */
    const char *hint;    /* why no lookup finds the rows, or NULL */
    const char *warning; /* or NULL */
    bool other_model;    /* why it failed: it is not for the model that was asked for */
} gt_import;

typedef struct {
    bool allow_partial;
    const cJSON *op; /* the manifest of the format's op, if it has just one */
    bool force;
    const char *shipped; /* the folder of the engine's own tables, or NULL */
} gt_export_options;

typedef struct {
    char *path;     /* below the folder */
    cJSON *content; /* NULL if refused */
    cJSON *side;    /* timings and provenance for a file beside it, or NULL */
    int rows;
    char *remark;              /* why it is refused, or NULL */
    cJSON *warnings, *notes;   /* lists of strings, or NULL */
    const char *other_backend; /* why the engine may not read it, or NULL */
} gt_output;

/* {0} is the empty list. */
typedef struct {
    gt_output *items;
    size_t count, capacity;
    cJSON *warnings; /* about all of them, or NULL */
} gt_outputs;

typedef struct gt_file_format gt_file_format;
struct gt_file_format {
    const char *name;
    const char *op;          /* NULL if it holds several */
    const gt_engine *engine; /* whose tables these are, or NULL */
    int indent;
    bool (*recognises)(const gt_json_file *file);
    /* Errors name the file, and the line where there is one. */
    bool (*read)(const gt_file_format *format, const gt_json_file *file,
                 const gt_import_options *options, gt_import *import, gt_error *error);
    /* `rows` are exported rows of any op. */
    void (*plan)(const gt_file_format *format, const cJSON *rows, const gt_export_options *options,
                 gt_outputs *outputs);
    /* If not NULL, folds the output into the file that is there, in place of overwriting it. */
    bool (*merge)(const gt_json_file *existing, gt_output *output, gt_error *error);
    /* If not NULL, judges a file that gputune wrote earlier, by the rows of its side file. */
    bool (*may_replace)(const cJSON *old_side, const gt_output *output, gt_error *error);
};

gt_import gt_import_new(void);
/* Adds a row with an empty "shape", "config" and "provenance". NULL past the limit of rows. */
cJSON *gt_import_add(gt_import *import, const gt_json_file *file, const cJSON *item, const char *op,
                     const char *target, gt_error *error);
void gt_import_free(gt_import *import);

/* Takes `path`. The result is valid until the next call. */
gt_output *gt_outputs_add(gt_outputs *outputs, char *path);
void gt_outputs_free(gt_outputs *outputs);

void gt_output_refuse(gt_output *output, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Appends to the list of strings, which may still be NULL. */
void gt_remark(cJSON **list, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Copies the members of `object` that a config can hold. */
void gt_copy_flat_members(const cJSON *object, cJSON *config);
