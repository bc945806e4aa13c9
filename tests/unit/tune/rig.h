/* Pumps a tuner as the daemon does, against a strict made-up runner and a virtual clock. */
#pragma once

#include "daemon/tune/containers.h"
#include "daemon/tune/random.h"
#include "daemon/tune/tuner.h"

enum { RIG_MAX_SHAPES = 64, RIG_MAX_WORKERS = 16, RIG_MAX_SEEDS = 8 };

typedef enum { RIG_COMPILE, RIG_PREPARE, RIG_CHECK, RIG_MEASURE } rig_request;

typedef struct rig rig;

typedef struct {
    gt_compile compile;
    double ends_s; /* 0 while idle */
} rig_worker;

struct rig {
    /* The made-up op. Only `time_us` is required; `config` is NULL in a prepare. */
    double (*time_us)(rig *r, const gt_shape *shape, const gt_config *config);
    gt_why (*fault)(rig *r, rig_request request, const gt_shape *shape, const gt_config *config);
    void (*brief)(rig *r, const gt_shape *shape); /* may change the default and the seeds */
    void (*tamper)(rig *r, gt_reply *samples);
    void *context;
    gt_config default_config;
    gt_config seeds[RIG_MAX_SEEDS];
    int seed_count;
    double noise;        /* relative standard deviation of a sample */
    double outlier_rate; /* of samples that are 20% slow */
    double compile_s;    /* on average */
    double prepare_s;
    gt_random random;

    gt_op *op;
    gt_constraints *constraints;
    gt_shape shapes[RIG_MAX_SHAPES];
    int shape_count;
    gt_tune_options options;
    gt_tuner *tuner;

    gt_verdict verdicts[RIG_MAX_SHAPES];
    int verdict_count;
    gt_trial *trials;
    int trial_count;
    int counted_trials; /* without refusals */
    gt_index configs;   /* that were compiled or checked, and not refused */
    int prepares;
    int samples;
    int compiles;
    double now_s;
    double compiling_s; /* summed over the workers */

    gt_shape prepared; /* empty if none */
    gt_index checked;
    rig_worker workers[RIG_MAX_WORKERS];
    gt_random compile_random;
};

/* `manifest` is JSON, which may have ' for every ", and `shapes` are separated by commas. Any
 * breach of the tuner's contract aborts with a message. */
rig *rig_new(const char *manifest, const char *shapes, const char *default_config);
void rig_free(rig *r);

/* Makes the tuner from `options`, so that it can be given knowledge. rig_step does so if need be.
 */
gt_tuner *rig_start(rig *r);
/* Serves one step, and returns its kind. */
gt_step_kind rig_step(rig *r);
void rig_run(rig *r);
/* Stops the runner, as when the job steps aside. */
void rig_interrupt(rig *r);

const gt_config *rig_parse(const char *text, gt_config *config);
bool rig_is(const gt_config *config, const char *text);
double rig_gaussian(gt_random *random);
