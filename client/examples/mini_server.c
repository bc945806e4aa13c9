/* A server in miniature: runs Mixtral's MoE layers for a prompt and then for decoding, asks the
 * daemon at GPUTUNE_SOCKET to tune them, and takes up the winners without a restart.
 *
 *     gputune-mini-server [LAYERS [TENSOR_PARALLEL]]
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <gputune_tuned.h>

#include "mini_model.h"

enum { PROMPT_TOKENS = 1000, NEW_TOKENS = 32, REQUESTS = 7, DEFAULT_LAYERS = 4 };
enum { PATIENCE_MS = 600000, REPORT_EVERY_MS = 10000, REST_NS = 50000000, EXIT_BAD_INPUT = 2 };

/* A batch size, with the plan that serves it now. */
typedef struct {
    int64_t tokens;
    gputune_config config;
    bool tuned;
    gputune_plan *plan;
    void *workspace;
} batch;

typedef struct {
    model model;
    gputune *gt;
    gputune_table *table;
    char axes[160];
    batch prompt, decode;
    cudaStream_t stream;
    cudaEvent_t marks[3];
} server;

static void stop_if(bool failed, const char *why)
{
    if (!failed)
        return;
    fprintf(stderr, "mini-server: %s\n", why);
    exit(EXIT_FAILURE);
}

static void must_kernels(int code)
{
    stop_if(code != GPUTUNE_KERNELS_OK, gputune_kernels_error());
}

static void bind_table(server *s, const char *gpu)
{
    char hash[17];
    must_kernels(gputune_kernels_hash("fused_moe", hash, sizeof hash));
    snprintf(s->axes, sizeof s->axes,
             "experts=%d topk=%d hidden=%d intermediate=%d dtype=bf16 kernel=%s", EXPERTS, TOPK,
             HIDDEN, s->model.intermediate, hash);
    int code = gputune_open(NULL, 0, &s->gt);
    if (code == GPUTUNE_OK)
        code = gputune_bind(s->gt, "fused_moe", s->axes, gpu, &s->table);
    stop_if(code != GPUTUNE_OK, gputune_strerror(code));
}

static void drop_plan(server *s, batch *b)
{
    must(cudaStreamSynchronize(s->stream), "finishing with a plan");
    gputune_plan_destroy(b->plan);
    cudaFree(b->workspace);
}

/* Cheap enough for every step: it does more than look up only when the winner has changed. */
static void follow_winner(server *s, batch *b)
{
    gputune_config config;
    b->tuned = gputune_lookup(s->table, b->tokens, &config) == GPUTUNE_OK;
    if (b->plan && gputune_equal(&config, &b->config))
        return;
    drop_plan(s, b);
    char shape[sizeof s->axes + 32];
    snprintf(shape, sizeof shape, "tokens=%" PRId64 " %s", b->tokens, s->axes);
    must_kernels(gputune_plan_tuned(s->gt, "fused_moe", shape, &config, &b->plan));
    must(cudaMalloc(&b->workspace, gputune_plan_workspace(b->plan)), "allocating a workspace");
    b->config = config;
}

static void step(server *s, batch *b, int position)
{
    follow_winner(s, b);
    for (int layer = 0; layer < s->model.layers; layer++) {
        gputune_fused_moe_args args = model_operands(&s->model, layer, position, (int)b->tokens);
        must_kernels(gputune_fused_moe(b->plan, &args, b->workspace,
                                       gputune_plan_workspace(b->plan), s->stream));
    }
}

static void serve_request(server *s, float *prompt_ms, float *decode_ms)
{
    must(cudaEventRecord(s->marks[0], s->stream), "timing");
    step(s, &s->prompt, 0);
    must(cudaEventRecord(s->marks[1], s->stream), "timing");
    for (int i = 0; i < NEW_TOKENS; i++)
        step(s, &s->decode, PROMPT_TOKENS + i);
    must(cudaEventRecord(s->marks[2], s->stream), "timing");
    must(cudaStreamSynchronize(s->stream), "running the layers");
    must(cudaEventElapsedTime(prompt_ms, s->marks[0], s->marks[1]), "timing");
    must(cudaEventElapsedTime(decode_ms, s->marks[1], s->marks[2]), "timing");
}

static int by_size(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static double median(float times[REQUESTS])
{
    qsort(times, REQUESTS, sizeof *times, by_size);
    return times[REQUESTS / 2];
}

static void serve_and_report(server *s, const char *when)
{
    float prompt_ms[REQUESTS], decode_ms[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        /* Or the power cap would make later requests slower than earlier ones. */
        nanosleep(&(struct timespec){.tv_nsec = REST_NS}, NULL);
        serve_request(s, &prompt_ms[i], &decode_ms[i]);
    }
    printf("%s: prompt %.3f ms (%s), %.3f ms per token (%s)\n", when, median(prompt_ms),
           s->prompt.tuned ? "tuned" : "default", median(decode_ms) / NEW_TOKENS,
           s->decode.tuned ? "tuned" : "default");
    printf("  prompt config: %s\n  decode config: %s\n", gputune_plan_config(s->prompt.plan),
           gputune_plan_config(s->decode.plan));
}

/* The GPU is left idle meanwhile, so that the daemon's timings are not disturbed. */
static int await_job(server *s, gputune_job *job)
{
    printf("waiting for tuning job %" PRId64 "\n", job->id);
    int code = gputune_wait(s->gt, job, REPORT_EVERY_MS);
    for (int waited = REPORT_EVERY_MS; code == GPUTUNE_TIMEOUT && waited < PATIENCE_MS;
         waited += REPORT_EVERY_MS) {
        printf("  %s\n", job->message);
        code = gputune_wait(s->gt, job, REPORT_EVERY_MS);
    }
    return code;
}

static int run(server *s)
{
    serve_and_report(s, "at start");
    gputune_job job;
    int code = gputune_tune(s->table, (const int64_t[]){1, 1024}, 2, &job);
    if (code == GPUTUNE_OK && job.id == 0) {
        puts("nothing to tune: the configs were there at start");
        return EXIT_SUCCESS;
    }
    if (code == GPUTUNE_OK)
        code = await_job(s, &job);
    if (code != GPUTUNE_OK) {
        fprintf(stderr, "mini-server: cannot get tuned: %s\n", job.message);
        return EXIT_FAILURE;
    }
    serve_and_report(s, "after tuning");
    return EXIT_SUCCESS;
}

/* 0 unless the word is a number from 1 to `most`. */
static int read_count(const char *word, int most)
{
    char *end;
    long count = strtol(word, &end, 10);
    return *end || count < 1 || count > most ? 0 : (int)count;
}

int main(int argc, char **argv)
{
    int layers = argc > 1 ? read_count(argv[1], MAX_LAYERS) : DEFAULT_LAYERS;
    int parallel = argc > 2 ? read_count(argv[2], 8) : 1;
    if (argc > 3 || !layers || !parallel || 8 % parallel != 0) {
        fprintf(stderr, "usage: %s [LAYERS (1 to %d) [TENSOR_PARALLEL (1, 2, 4 or 8)]]\n", argv[0],
                MAX_LAYERS);
        return EXIT_BAD_INPUT;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    server s = {.prompt.tokens = PROMPT_TOKENS, .decode.tokens = 1};
    struct cudaDeviceProp gpu;
    must(cudaSetDevice(0), "this example needs an NVIDIA GPU");
    must(cudaGetDeviceProperties(&gpu, 0), "reading the GPU's name");
    must(cudaStreamCreate(&s.stream), "making a stream");
    for (int i = 0; i < 3; i++)
        must(cudaEventCreate(&s.marks[i]), "making an event");
    model_load(&s.model, layers, parallel);
    bind_table(&s, gpu.name);
    printf("%d Mixtral MoE layers on %s: a prompt of %d tokens, then %d new ones\n", layers,
           gpu.name, PROMPT_TOKENS, NEW_TOKENS);

    int status = run(&s);

    drop_plan(&s, &s.prompt);
    drop_plan(&s, &s.decode);
    gputune_close(s.gt);
    model_free(&s.model);
    return status;
}
