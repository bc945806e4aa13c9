/* The one table of data types and their spellings. */
#pragma once

typedef struct {
    const char *name; /* the spelling that is stored */
    int bits;
    const char *aliases[6];
} gt_dtype;

/* Accepts any letter case and a "torch.", "tl.", "np." or "numpy." prefix. NULL if unknown. */
const gt_dtype *gt_dtype_find(const char *spelling);
