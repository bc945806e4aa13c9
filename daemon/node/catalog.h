/* The ops that the daemon loaded, and the manifests that it could not. */
#pragma once

#include "daemon/base/settings.h"
#include "schema/ops/constraints.h"

typedef struct {
    char *name; /* of the folder, if the manifest is broken */
    char *folder;
    gt_op *op;          /* NULL if broken */
    char *broken;       /* why, or NULL */
    uint64_t text_hash; /* of the manifest */
    bool builtin;
    char **command;
    char *builtin_command[2];
    /* These two belong to the store's thread. */
    gt_constraints *constraints;
    gt_error hello_failure; /* "" unless the runner failed to start for its last job */
} gt_entry;

typedef struct {
    gt_entry **entries;
    int count;
    /* What a reload replaced. Jobs and requests may still point to these, so they stay. */
    gt_entry **retired;
    int retired_count;
} gt_catalog;

/* Fails only if a folder that the settings name cannot be read. */
bool gt_catalog_load(gt_catalog *catalog, const gt_settings *settings, gt_error *error);
void gt_catalog_free(gt_catalog *catalog);
/* Makes `catalog` list what `fresh` does, and frees `fresh`. An op whose manifest is unchanged
 * keeps its entry. No other thread may be using either. */
void gt_catalog_replace(gt_catalog *catalog, gt_catalog *fresh);

/* In any letter case. A working op is preferred to a broken one. NULL if there is neither. */
gt_entry *gt_catalog_named(const gt_catalog *catalog, const char *name);
/* Only a working op. The error lists them, or says how the manifest is broken. */
gt_entry *gt_catalog_find(const gt_catalog *catalog, const char *name, gt_error *error);

/* Looks on the disk for the runner's program. */
bool gt_entry_has_runner(const gt_entry *entry, gt_error *error);
