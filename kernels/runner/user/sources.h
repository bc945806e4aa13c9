/* A source file and the user's headers that it may include, read once. The compiler is given these
 * texts and no folder of the user's, so it cannot read a file that the hash leaves out. */
#pragma once

#include <stdint.h>

#include "schema/ops/kernel.h"

/* NVRTC looks for a header beside the file that includes it, so the texts' names lead nowhere. */
#define GT_NO_FOLDER "gputune.none/"
/* The caller supplies these two, which are included around each of the toolkit's headers. */
#define GT_HIDE_MACROS "gputune_hide_macros.h"
#define GT_SHOW_MACROS "gputune_show_macros.h"

typedef struct {
    char *path;      /* as messages show it */
    char *real_path; /* which tells whether two are one */
    char alias[32];  /* the name by which the others' texts include it */
    char *text;
} gt_source;

/* {0} is empty. The first is the main file. */
typedef struct {
    gt_source *items;
    int count;
    uint64_t hash; /* of the contents alone: moving the folder, or saving with CRLF, keeps it */
} gt_sources;

/* Follows every #include, whichever branch of an #if it is in. Free the result in any case. */
bool gt_sources_read(const char *folder, const gt_kernel_spec *spec, gt_sources *sources,
                     gt_error *error);
void gt_sources_free(gt_sources *sources);
