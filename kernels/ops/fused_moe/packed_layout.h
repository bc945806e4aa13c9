/* The layout of packed 4-bit weights. Both C and CUDA read this. Users may store packed weights, so
 * any change to it, or to the bits in panel.cuh, needs a new GPUTUNE_MOE_LAYOUT and an axis that
 * asks for it.
 *
 * An expert's matrix is a run of strips of 16 rows: with a gate, eight gate rows and then their up
 * rows. A strip is a run of panels of 64 columns, and in fp4 ends with an fp32 scale for each row.
 * A panel has 16 bytes of codes for each lane of a warp, then the scales of rows i and i + 8 for
 * each i, then their zero points likewise. */
#pragma once

/* What a weight's four bits mean. */
typedef enum { MOE_NOT_PACKED, MOE_MXFP4, MOE_NVFP4, MOE_INT4 } moe_codes;

enum { MOE_STRIP_ROWS = 16, MOE_PANEL_DEPTH = 64, MOE_PANEL_CODE_BYTES = 512 };

/* A group that is longer than a panel has its scale in each of them. */
#define MOE_PANEL_GROUPS(group) ((group) < MOE_PANEL_DEPTH ? MOE_PANEL_DEPTH / (group) : 1)
#define MOE_SCALE_BYTES(codes) ((codes) == MOE_INT4 ? 2 : 1)
#define MOE_PANEL_BYTES(codes, group, zero_points)                                                 \
    (MOE_PANEL_CODE_BYTES +                                                                        \
     MOE_STRIP_ROWS * MOE_PANEL_GROUPS(group) * (MOE_SCALE_BYTES(codes) + (zero_points)))
#define MOE_ROW_SCALE_BYTES(codes) ((codes) == MOE_INT4 ? 0 : 4 * MOE_STRIP_ROWS)

/* How a checkpoint holds a matrix, as GPUTUNE_MOE_SOURCE_* numbers it. */
typedef enum { MOE_FROM_ROWS, MOE_FROM_GPTQ, MOE_FROM_GPTQ_V2, MOE_FROM_AWQ } moe_stored_form;

typedef enum { MOE_NO_GATE, MOE_GATE_FIRST, MOE_GATE_ALTERNATES } moe_row_order;

enum { MOE_PACK_THREADS = 32 * MOE_STRIP_ROWS };

typedef struct {
    const void *codes;
    const void *scales;
    const unsigned *zero_points;
    const float *global_scales;
    void *packed;
    int rows;
    int depth;
    moe_stored_form form;
    moe_row_order order;
} moe_packing;
