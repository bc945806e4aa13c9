/* Pumps a tuner as the daemon does, against a strict made-up runner and a virtual clock. */
#pragma once

#include "daemon/tune/core/containers.h"
#include "daemon/tune/core/random.h"
#include "daemon/tune/tuner.h"

enum { SIM_MAX_SHAPES = 64, SIM_MAX_WORKERS = 16, SIM_MAX_SEEDS = 8 };

typedef enum { SIM_COMPILE, SIM_PREPARE, SIM_CHECK, SIM_MEASURE } sim_request;

typedef struct sim sim;

typedef struct {
    gt_compile compile;
    double ends_s; /* 0 while idle */
} sim_worker;

struct sim {
    /* The made-up op. Only `time_us` is required; `config` is NULL in a prepare. */
    double (*time_us)(sim *r, const gt_shape *shape, const gt_config *config);
    gt_why (*fault)(sim *r, sim_request request, const gt_shape *shape, const gt_config *config);
    void (*brief)(sim *r, const gt_shape *shape); /* may change the default and the seeds */
    void (*tamper)(sim *r, gt_reply *samples);
    void *context;
    gt_config default_config;
    gt_config seeds[SIM_MAX_SEEDS];
    int seed_count;
    double noise;        /* relative standard deviation of a sample */
    double outlier_rate; /* of samples that are 20% slow */
    double compile_s;    /* on average */
    double prepare_s;
    gt_random random;

    gt_op *op;
    gt_constraints *constraints;
    gt_shape shapes[SIM_MAX_SHAPES];
    int shape_count;
    gt_tune_options options;
    gt_tuner *tuner;

    gt_verdict verdicts[SIM_MAX_SHAPES];
    int verdict_count;
    gt_trial *trials;
    int trial_count;
    int counted_trials;    /* without refusals */
    gt_hash_index configs; /* that were compiled or checked, and not refused */
    int prepares;
    int samples;
    int timeouts; /* of measure requests that took longer than the manifest allows */
    int compiles;
    double now_s;
    double compiling_s; /* summed over the workers */

    gt_shape prepared; /* empty if none */
    gt_hash_index checked;
    sim_worker workers[SIM_MAX_WORKERS];
    gt_random compile_random;
};

/* `manifest` is JSON, which may have ' for every ", and `shapes` are separated by commas. Any
 * breach of the tuner's contract aborts with a message. */
sim *sim_new(const char *manifest, const char *shapes, const char *default_config);
void sim_free(sim *r);

/* Makes the tuner from `options`, so that it can be given knowledge. sim_step does so if need be.
 */
gt_tuner *sim_start(sim *r);
/* Serves one step, and returns its kind. */
gt_step_kind sim_step(sim *r);
void sim_run(sim *r);
/* Stops the runner, as when the job steps aside. */
void sim_interrupt(sim *r);

const gt_config *sim_parse(const char *text, gt_config *config);
bool sim_is(const gt_config *config, const char *text);
double sim_gaussian(gt_random *random);
