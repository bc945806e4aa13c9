/* What the launch code hands to the kernels. Both C and CUDA read this. */
#pragma once

enum { EP_MAX_RANKS = 8, EP_MAX_WARPS = 16, EP_ROUTE_WARPS = 32 };

/* Pushing reads one row where gathering reads several, so it needs longer pieces. */
#define EP_PUSH_UNROLL(unroll) ((unroll) <= 2 ? 4 : 8)

/* One for each rank, zeroed once. Every count only grows or wraps, so nothing needs a reset. */
typedef struct {
    /* Rank r writes entry r of these two. */
    unsigned reached[EP_MAX_RANKS];        /* the last barrier that it has come to */
    int notes[EP_MAX_RANKS][EP_MAX_RANKS]; /* what it brought there */
    /* The owner writes the rest. */
    unsigned barriers;
    unsigned finished_blocks;
    unsigned missing; /* a bit for each rank that once failed to come */
} ep_signals;

typedef struct {
    int rank;
    int token;
} ep_origin;

/* As gputune_ep_peer. */
typedef struct {
    ep_signals *signals;
    char *rows;
    unsigned *scales;
    int *expert_ids;
    float *expert_weights;
    ep_origin *origins;
    const char *results;
    char *returns;
} ep_peer;

/* The operands that a rank keeps to itself. */
typedef struct {
    int rank;
    int tokens;
    const char *input;
    const unsigned *scales;
    const int *expert_ids;
    const float *expert_weights;
    int *slots;
    int *received;
    char *output;
    int *status;
} ep_rank;

typedef struct {
    ep_peer peers[EP_MAX_RANKS];
    ep_rank ranks[EP_MAX_RANKS]; /* by blockIdx.y: one, or in loopback all */
    unsigned long long timeout_ns;
    int row_vectors; /* of 16 bytes */
    int scale_words;
    int topk;
    int local_experts;
    int push;
    int stream_loads;
    int stream_stores;
} ep_launch;
