/* libgputune-kernels: runs gputune's built-in ops, through the launch code that the tuner timed.
 *
 * Make a plan once, launch it many times. Only making a plan compiles, allocates or reads files.
 * A launch never synchronises and can be captured in a CUDA graph. Threads may share a plan. */
#ifndef GPUTUNE_KERNELS_H
#define GPUTUNE_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUTUNE_KERNELS_API __attribute__((visibility("default")))

enum {
    GPUTUNE_KERNELS_OK = 0,
    GPUTUNE_KERNELS_INVALID = 1, /* op, shape, config or argument */
    GPUTUNE_KERNELS_COMPILE = 2,
    GPUTUNE_KERNELS_MEMORY = 3,
    GPUTUNE_KERNELS_CUDA = 4
};

typedef struct gputune_plan gputune_plan;

/* Why this thread's last call failed. */
GPUTUNE_KERNELS_API const char *gputune_kernels_error(void);

/* The op's kernel hash, for `kernel=HASH` in gputune_bind. `size` must be at least 17. */
GPUTUNE_KERNELS_API int gputune_kernels_hash(const char *op, char *hash, size_t size);

/* Makes a plan in the calling thread's current CUDA context.
 *   shape      "tokens=4096 experts=8 ...". The bucket axis is the most that a launch may use.
 *              With "kernel=HASH" among the axes, any other kernel is refused.
 *   config     "name=value ...", or NULL or "" for the op's default.
 *   cache_dir  where compiled kernels are looked for and, if it is writable, kept. NULL means
 *              $GPUTUNE_CACHE_DIR, or else the cache of the daemon at $GPUTUNE_SOCKET or the
 *              default socket.
 * gputune_plan_tuned (gputune_tuned.h) does this for the result of a lookup. */
GPUTUNE_KERNELS_API int gputune_plan_create(const char *op, const char *shape, const char *config,
                                            const char *cache_dir, gputune_plan **plan);

/* Its launches, and graphs that captured them, must be finished with. Accepts NULL. */
GPUTUNE_KERNELS_API void gputune_plan_destroy(gputune_plan *plan);

/* Bytes of device memory that a launch needs. Its contents do not matter. */
GPUTUNE_KERNELS_API size_t gputune_plan_workspace(const gputune_plan *plan);

/* The config in use, as text that lives as long as the plan. */
GPUTUNE_KERNELS_API const char *gputune_plan_config(const gputune_plan *plan);

/* Dense row-major device arrays. Those in the plan's dtype are aligned to 16 bytes. */
typedef struct {
    int64_t tokens;
    const void *input;           /* [tokens, hidden] */
    const int32_t *expert_ids;   /* [tokens, topk]; an id outside 0 .. experts-1 adds nothing */
    const float *expert_weights; /* [tokens, topk] */
    const void *gate_up;         /* [experts, 2 * intermediate, hidden], gate rows first */
    const void *down;            /* [experts, hidden, intermediate] */
    void *output;                /* [tokens, hidden]; may be `input` */
} gputune_fused_moe_args;

/* `stream` is a CUstream or cudaStream_t of the plan's context. */
GPUTUNE_KERNELS_API int gputune_fused_moe(const gputune_plan *plan,
                                          const gputune_fused_moe_args *args, void *workspace,
                                          size_t workspace_bytes, void *stream);

/* A layer with more than SiLU experts in 16 bits. An array that the plan's shape does not call for
 * is NULL, and a number left at 0 has its default. */
typedef struct {
    size_t size; /* sizeof (gputune_fused_moe_ex_args), which later releases may extend */
    /* In fp8 the weights are e4m3, and in 4 bits they come from gputune_fused_moe_pack. gate_up has
     * no gate rows with activation=relu2, and its gate and up rows alternate with swiglu_oai. */
    gputune_fused_moe_args layer;
    /* [global_experts]: the local expert that each id stands for, or -1. */
    const int32_t *expert_map;
    /* In the plan's dtype, one for each weight row. */
    const void *gate_up_bias;
    const void *down_bias;
    /* In fp8: [experts, rows / block, columns / block], [experts, rows] per channel, or else
     * [experts]. */
    const float *gate_up_scales;
    const float *down_scales;
    /* With quant=fp8_static, one number each: for the input, and for the down product's. */
    const float *input_scale;
    const float *activation_scale;
    float alpha;        /* swiglu_oai's factor inside the sigmoid; 1.702 */
    float limit;        /* where silu_clamp and swiglu_oai clamp; 7 */
    float output_scale; /* multiplies the output; 1 */
} gputune_fused_moe_ex_args;

GPUTUNE_KERNELS_API int gputune_fused_moe_ex(const gputune_plan *plan,
                                             const gputune_fused_moe_ex_args *args, void *workspace,
                                             size_t workspace_bytes, void *stream);

/* The version of the layout of packed 4-bit weights. Later releases read it too. */
enum { GPUTUNE_MOE_LAYOUT = 1 };

enum { GPUTUNE_MOE_GATE_UP = 0, GPUTUNE_MOE_DOWN = 1 };

/* How a checkpoint holds a matrix. Codes and zero points are unsigned, eight to a 32-bit word, from
 * its low bits up. Each array has one more axis in front, for the experts.
 *            codes               scales          zero_points
 *   ROWS     [rows, columns/8]   [rows, groups]  [rows/8, groups]  fp4, and compressed-tensors
 *   GPTQ     [columns/8, rows]   [groups, rows]  [groups, rows/8]  zero points are stored less one
 *   GPTQ_V2  the same, with zero points as they are
 *   AWQ      [columns, rows/8]   [groups, rows]  [groups, rows/8]  a word has its even rows first
 */
enum {
    GPUTUNE_MOE_SOURCE_ROWS = 0,
    GPUTUNE_MOE_SOURCE_GPTQ = 1,
    GPUTUNE_MOE_SOURCE_GPTQ_V2 = 2,
    GPUTUNE_MOE_SOURCE_AWQ = 3
};

/* Device arrays. The rows are those that a 16-bit layer with the plan's activation has. */
typedef struct {
    size_t size;     /* sizeof (gputune_moe_pack_args) */
    int32_t layout;  /* GPUTUNE_MOE_LAYOUT */
    int32_t matrix;  /* GPUTUNE_MOE_GATE_UP or GPUTUNE_MOE_DOWN */
    int32_t source;  /* GPUTUNE_MOE_SOURCE_* */
    int64_t experts; /* in this call: from 1 to the plan's */
    const void *codes;
    const void *scales;      /* E8M0 in mxfp4, e4m3 in nvfp4, and the plan's dtype in int4 */
    const void *zero_points; /* if the plan has them; int4's are otherwise 8 */
    /* In nvfp4 these multiply: [experts, 2] for gate and up, or [experts] if there is no gate. */
    const float *global_scales;
    void *packed; /* aligned to 16 bytes; overlaps none of the others */
} gputune_moe_pack_args;

/* Of one expert's packed matrix; experts lie end to end. 0 unless the plan is a 4-bit layer's. */
GPUTUNE_KERNELS_API size_t gputune_fused_moe_packed_bytes(const gputune_plan *plan, int matrix);

/* Packs codes, scales and zero points into one array, which suits every config, token count and
 * number of experts, with this plan's quant, activation and dtype. Like a launch, it is queued on
 * `stream`. */
GPUTUNE_KERNELS_API int gputune_fused_moe_pack(const gputune_plan *plan,
                                               const gputune_moe_pack_args *args, void *stream);

/* In elements, and multiples of 8. A row's head_dim elements are contiguous. All zeros mean the
 * dense layout [batch, heads, rows, head_dim]. */
typedef struct {
    int64_t batch;
    int64_t head;
    int64_t row;
} gputune_attention_strides;

/* output = softmax(scale * query * transpose(key)) * value, on device arrays aligned to 16 bytes.
 * Head h uses the keys and values of head h / (heads / kv_heads).
 *
 * A causal mask aligns the last query with the last key: query i sees the keys up to
 * i + kv_seq - seq. A query that sees none gives zeros. */
typedef struct {
    int64_t batch;     /* up to the plan's */
    int64_t seq;       /* up to the plan's */
    int64_t kv_seq;    /* 1 to 2^24, whatever the plan's */
    const void *query; /* [batch, heads, seq, head_dim] */
    const void *key;   /* [batch, kv_heads, kv_seq, head_dim] */
    const void *value; /* as key */
    void *output;      /* as query; may be `query`, with the same strides */
    gputune_attention_strides query_strides;
    gputune_attention_strides key_strides;
    gputune_attention_strides value_strides;
    gputune_attention_strides output_strides;
    float scale; /* positive, or 0 for 1 / sqrt(head_dim) */
} gputune_attention_args;

/* As gputune_fused_moe. `workspace` may be NULL if the plan needs none. */
GPUTUNE_KERNELS_API int gputune_attention(const gputune_plan *plan,
                                          const gputune_attention_args *args, void *workspace,
                                          size_t workspace_bytes, void *stream);

/* D = A B' + C, on dense row-major device arrays that are aligned to 16 bytes. C and D are fp32,
 * or int32 if the plan's dtype is int8. */
typedef struct {
    int64_t m;
    const void *a; /* [batch, m, k] */
    const void *b; /* [batch, n, k] */
    const void *c; /* [batch, m, n] */
    void *d;       /* [batch, m, n]; may be `c` */
} gputune_gemm_add_args;

/* `workspace` may be NULL if the plan needs none. */
GPUTUNE_KERNELS_API int gputune_gemm_add(const gputune_plan *plan,
                                         const gputune_gemm_add_args *args, void *workspace,
                                         size_t workspace_bytes, void *stream);

enum { GPUTUNE_EP_MAX_RANKS = 8, GPUTUNE_EP_SIGNAL_BYTES = 1024 };

/* One rank's device arrays that its peers read or write, at the addresses that the caller's GPU
 * has for them. `capacity` is ep_size * max_tokens. Signals and rows are aligned to 16 bytes. */
typedef struct {
    void *signals; /* GPUTUNE_EP_SIGNAL_BYTES, zeroed on every rank before the first launch */
    /* Dispatch fills the first *received rows of these, by source rank and then token. */
    void *rows;            /* [capacity, hidden] */
    void *scales;          /* [capacity, scale_bytes]; may be NULL if that is 0 */
    int32_t *expert_ids;   /* [capacity, topk]: numbered from 0 within this rank, or -1 */
    float *expert_weights; /* [capacity, topk]: 0 where the id is -1 */
    int32_t *origins;      /* [capacity, 2]: the source rank and token; combine reads them */
    /* Only combine uses these. */
    const void *results; /* [capacity, hidden] bf16, one for each received row; may be `rows` */
    void *returns;       /* scratch: 2 * capacity * hidden bytes, or half that with quant=fp8 */
} gputune_ep_peer;

typedef struct {
    int64_t max_tokens;  /* of any one rank; the same on all */
    int64_t scale_bytes; /* that travel with each token: a multiple of 4; the same on all */
    int64_t timeout_ms;  /* for each wait on a peer, up to an hour; 0 means 10 s */
    gputune_ep_peer peers[GPUTUNE_EP_MAX_RANKS]; /* by rank, the caller's included */
} gputune_ep_group;

/* One rank's own operands. Rank r holds experts / ep_size experts, from r times that many. */
typedef struct {
    const gputune_ep_group *group; /* host memory, read during the call */
    int64_t rank;
    int64_t tokens;              /* may be 0, and may differ between ranks */
    const void *input;           /* dispatch: [tokens, hidden] */
    const void *scales;          /* dispatch: [tokens, scale_bytes] */
    const int32_t *expert_ids;   /* [tokens, topk]; an id outside 0 .. experts-1 goes nowhere */
    const float *expert_weights; /* [tokens, topk] */
    /* Dispatch writes these two, and combine reads them. */
    int32_t *slots;    /* [tokens, ep_size], aligned to 16 bytes: the row at each rank, or -1 */
    int32_t *received; /* one number: how many rows arrived here */
    void *output;      /* combine: [tokens, hidden] bf16; may be `input` */
    /* If a wait times out, this number gets a bit for each missing rank, and the rank's launches do
     * nothing until all signals are zeroed again. With NULL the kernel traps instead. */
    int32_t *status;
} gputune_ep_args;

/* Sends each token once to every rank that holds one of its experts.
 *
 * All ranks of a group make the same sequence of dispatches and combines, each in stream order.
 * Their configs may differ. A loopback plan runs every rank, and `args` is then an array of
 * ep_size. No workspace is needed. */
GPUTUNE_KERNELS_API int gputune_ep_dispatch(const gputune_plan *plan, const gputune_ep_args *args,
                                            void *workspace, size_t workspace_bytes, void *stream);

/* Sums each token's results from the ranks that the last dispatch sent it to. A rank's result
 * counts with the total weight of the token's experts there, or with 1 if expert_weights is NULL,
 * which suits results that are already weighted, as gputune_fused_moe's are. */
GPUTUNE_KERNELS_API int gputune_ep_combine(const gputune_plan *plan, const gputune_ep_args *args,
                                           void *workspace, size_t workspace_bytes, void *stream);

#ifdef __cplusplus
}
#endif

#endif
