/* What the public header keeps opaque. */
#pragma once

#include "client/include/gputune.h"
#include "client/lib/mapping.h"

enum { GT_TABLE_LISTS = 256 };

#define GT_NEVER_LOOKED UINT64_MAX

struct gputune {
    gt_mapping mapping;
    unsigned flags;
    _Atomic uint64_t miss_second; /* a second, and the requests tried in it; misses.c packs it */
    _Atomic int miss_requests;    /* sent so far */
    char socket[PATH_MAX];
    char cache_dir[PATH_MAX];
    _Atomic(gputune_table *) tables[GT_TABLE_LISTS]; /* by hash; they only grow, at the head */
};

struct gputune_table {
    gputune *gt;
    _Atomic uint64_t found; /* where its winners were last seen; lookup.c packs it */
    uint64_t kernel;        /* gt_snapshot_kernel of the one asked for, or 0 for any */
    _Atomic uint64_t asked; /* bit N: a lookup has asked for 2^N */
    _Atomic int widenings;  /* as gt_resolve last counted them */
    gputune_table *next;
    const char *op; /* these three lie in `text` */
    const char *target;
    const char *axes; /* as gt_fields_format writes them, with names in lower case */
    size_t text_size;
    char text[];
};
