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
    GPUTUNE_KERNELS_INVALID = 1,
    GPUTUNE_KERNELS_COMPILE = 2,
    GPUTUNE_KERNELS_MEMORY = 3,
    GPUTUNE_KERNELS_CUDA = 4
};

typedef struct gputune_plan gputune_plan;

GPUTUNE_KERNELS_API const char *gputune_kernels_error(void);

GPUTUNE_KERNELS_API int gputune_kernels_hash(const char *op, char *hash, size_t size);

GPUTUNE_KERNELS_API int gputune_plan_create(const char *op, const char *shape, const char *config,
                                            const char *cache_dir, gputune_plan **plan);

GPUTUNE_KERNELS_API void gputune_plan_destroy(gputune_plan *plan);

GPUTUNE_KERNELS_API size_t gputune_plan_workspace(const gputune_plan *plan);

GPUTUNE_KERNELS_API const char *gputune_plan_config(const gputune_plan *plan);

typedef struct {
    int64_t tokens;
    const void *input;
    const int32_t *expert_ids;
    const float *expert_weights;
    const void *gate_up;
    const void *down;
    void *output;
} gputune_fused_moe_args;

GPUTUNE_KERNELS_API int gputune_fused_moe(const gputune_plan *plan,
                                          const gputune_fused_moe_args *args, void *workspace,
                                          size_t workspace_bytes, void *stream);

typedef struct {
    size_t size;

    gputune_fused_moe_args layer;

    const int32_t *expert_map;

    const void *gate_up_bias;
    const void *down_bias;

    const float *gate_up_scales;
    const float *down_scales;

    const float *input_scale;
    const float *activation_scale;
    float alpha;
    float limit;
    float output_scale;
} gputune_fused_moe_ex_args;

GPUTUNE_KERNELS_API int gputune_fused_moe_ex(const gputune_plan *plan,
                                             const gputune_fused_moe_ex_args *args, void *workspace,
                                             size_t workspace_bytes, void *stream);

enum { GPUTUNE_MOE_LAYOUT = 1 };

enum { GPUTUNE_MOE_GATE_UP = 0, GPUTUNE_MOE_DOWN = 1 };

enum {
    GPUTUNE_MOE_SOURCE_ROWS = 0,
    GPUTUNE_MOE_SOURCE_GPTQ = 1,
    GPUTUNE_MOE_SOURCE_GPTQ_V2 = 2,
    GPUTUNE_MOE_SOURCE_AWQ = 3
};

typedef struct {
    size_t size;
    int32_t layout;
    int32_t matrix;
    int32_t source;
    int64_t experts;
    const void *codes;
    const void *scales;
    const void *zero_points;

    const float *global_scales;
    void *packed;
} gputune_moe_pack_args;

GPUTUNE_KERNELS_API size_t gputune_fused_moe_packed_bytes(const gputune_plan *plan, int matrix);

GPUTUNE_KERNELS_API int gputune_fused_moe_pack(const gputune_plan *plan,
                                               const gputune_moe_pack_args *args, void *stream);

typedef struct {
    int64_t batch;
    int64_t head;
    int64_t row;
} gputune_attention_strides;

typedef struct {
    int64_t batch;
    int64_t seq;
    int64_t kv_seq;
    const void *query;
    const void *key;
    const void *value;
    void *output;
    gputune_attention_strides query_strides;
    gputune_attention_strides key_strides;
    gputune_attention_strides value_strides;
    gputune_attention_strides output_strides;
    float scale;
} gputune_attention_args;

GPUTUNE_KERNELS_API int gputune_attention(const gputune_plan *plan,
                                          const gputune_attention_args *args, void *workspace,
                                          size_t workspace_bytes, void *stream);

typedef struct {
    int64_t m;
    const void *a;
    const void *b;
    const void *c;
    void *d;
} gputune_gemm_add_args;

GPUTUNE_KERNELS_API int gputune_gemm_add(const gputune_plan *plan,
                                         const gputune_gemm_add_args *args, void *workspace,
                                         size_t workspace_bytes, void *stream);

enum { GPUTUNE_EP_MAX_RANKS = 8, GPUTUNE_EP_SIGNAL_BYTES = 1024 };

typedef struct {
    void *signals;

    void *rows;
    void *scales;
    int32_t *expert_ids;
    float *expert_weights;
    int32_t *origins;

    const void *results;
    void *returns;
} gputune_ep_peer;

typedef struct {
    int64_t max_tokens;
    int64_t scale_bytes;
    int64_t timeout_ms;
    gputune_ep_peer peers[GPUTUNE_EP_MAX_RANKS];
} gputune_ep_group;

typedef struct {
    const gputune_ep_group *group;
    int64_t rank;
    int64_t tokens;
    const void *input;
    const void *scales;
    const int32_t *expert_ids;
    const float *expert_weights;

    int32_t *slots;
    int32_t *received;
    void *output;

    int32_t *status;
} gputune_ep_args;

GPUTUNE_KERNELS_API int gputune_ep_dispatch(const gputune_plan *plan, const gputune_ep_args *args,
                                            void *workspace, size_t workspace_bytes, void *stream);

GPUTUNE_KERNELS_API int gputune_ep_combine(const gputune_plan *plan, const gputune_ep_args *args,
                                           void *workspace, size_t workspace_bytes, void *stream);

#ifdef __cplusplus
}
#endif

#endif
