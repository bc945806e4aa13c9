/* What passes between the tuner and its caller (tuner.h): steps, replies, trials and verdicts. */
#pragma once

#include "schema/failure.h"
#include "schema/ops/constraints.h"

enum {
    GT_MAX_MEASURE = 64, /* entries in one measure step */
    GT_MAX_SAMPLES = 64, /* in one timing */
    GT_TUNE_MESSAGE_SIZE = 512,
};

typedef struct gt_tuner gt_tuner;

typedef enum {
    GT_TUNE_SEARCH,  /* search, then duel */
    GT_TUNE_RECHECK, /* check the winner, and duel it with the best of default and imports */
    GT_TUNE_BENCH,   /* time the winner (else an import, else the default) and change nothing */
} gt_tune_mode;

/* What an operator wants for a config of their own. */
typedef enum { GT_PROPOSAL_NONE, GT_PROPOSAL_DUEL, GT_PROPOSAL_PIN } gt_proposal;

/* {0} is a search at default effort without compile workers. */
typedef struct {
    gt_tune_mode mode;
    bool explore; /* search beyond the op's listed configs */
    uint64_t seed;
    int trials;      /* cap on distinct pairs of shape and config, resumed ones included; 0: none */
    double budget_s; /* cap on the search's time; 0: none */
    int compile_workers;
} gt_tune_options;

/* Undisturbed samples of one config at one shape. */
typedef struct {
    int count;
    double samples_us[GT_MAX_SAMPLES];
    double median_us;
    double spread;        /* robust deviation over the median; negative if too few samples */
    double variation;     /* standard deviation over the mean; negative likewise */
    double clock_mhz;     /* 0 if unknown */
    double temperature_c; /* 0 if unknown */
} gt_timing;

/* One config tried at one shape. Each pair is yielded once; `invalid` refusals are too. */
typedef struct {
    int shape; /* index into the job's shapes, as everywhere below */
    gt_config config;
    gt_why why;
    char message[GT_TUNE_MESSAGE_SIZE]; /* "" unless it failed */
    gt_timing timing;                   /* empty if it failed */
} gt_trial;

typedef enum {
    GT_OUTCOME_KEPT,     /* the stored winner stays; it passed check, so it is fresh and served */
    GT_OUTCOME_REPLACED, /* the challenger won its duel: store it with origin `tuned` */
    GT_OUTCOME_DEFAULT,  /* no usable measured winner, none beat the default: origin `default` */
    GT_OUTCOME_TIMED,    /* GT_TUNE_BENCH: store `incumbent_timing`, leave the winner alone */
    GT_OUTCOME_FAILED,   /* see `why` and `message`; the winner stays unless `winner_broken` */
} gt_outcome;

/* How one shape ended. Each shape gets exactly one. */
typedef struct {
    int shape;
    gt_outcome outcome;
    gt_why why;
    char message[GT_TUNE_MESSAGE_SIZE];
    bool winner_broken; /* the stored winner no longer passes check: stop serving it */
    char winner_failure[GT_TUNE_MESSAGE_SIZE]; /* how it, or a served import, failed; or "" */
    bool import_stays; /* with GT_OUTCOME_KEPT: it is the served import, measured from now on */
    gt_config winner;  /* the rest is empty if the shape failed */
    double winner_us;
    double default_us; /* on the scale of `winner_us`; 0 if the default was not timed */
    gt_config incumbent;
    gt_timing incumbent_timing;
    gt_config challenger; /* without a duel, these two repeat the incumbent's */
    gt_timing challenger_timing;
    int pairs; /* or blocks (duel.h); 0: no duel (pinned, bench, no rival, unfinished) */
    int wins;  /* of the challenger */
    int trials;
    double flops; /* these three as prepare gave them */
    double bytes;
    double floor_us;
    char note[GT_TUNE_MESSAGE_SIZE]; /* for the summary: remarks joined by "; ", or "" */
} gt_verdict;

typedef enum {
    GT_STEP_PREPARE,
    GT_STEP_CHECK,
    GT_STEP_MEASURE,
    GT_STEP_RESTART, /* replace the runner, then give an empty reply */
    GT_STEP_TRIAL,
    GT_STEP_VERDICT,
    GT_STEP_WAIT, /* only while a compile is running or ready to be taken */
    GT_STEP_DONE,
} gt_step_kind;

/* Valid until the next gt_tuner_next, gt_tuner_reply or gt_tuner_runner_lost. */
typedef struct {
    gt_step_kind kind;
    const gt_shape *shape; /* PREPARE: may differ from the job's shapes in the bucket value */
    const gt_config *configs[GT_MAX_MEASURE]; /* CHECK: one. MEASURE: in order, with repeats */
    int config_count;
    const gt_trial *trial;
    const gt_verdict *verdict;
} gt_step;

/* A runner's answer. Start from {0}. */
typedef struct {
    gt_why why;          /* garbage or a malformed reply is GT_WHY_ERROR */
    const char *message; /* may be NULL */
    bool runner_lost;    /* it died, was killed or said `restart`: a new one takes the next step */

    const gt_config *default_config; /* prepare; NULL if the runner gave none */
    const gt_config *seeds;
    int seed_count;
    double flops;
    double bytes;
    double floor_us;

    int sample_count; /* measure; the tuner refuses a wrong count and times that are not positive */
    double time_us[GT_MAX_MEASURE];
    bool disturbed[GT_MAX_MEASURE];
    double clock_mhz[GT_MAX_MEASURE]; /* 0 if unknown; repeat a single figure in every entry */
    double temperature_c;
} gt_reply;

typedef struct {
    int ticket;
    gt_shape shape;
    gt_config config;
} gt_compile;

typedef struct {
    const char *phase; /* "search" or "duel"; static */
    double fraction;   /* 0 to 1, never falling */
    double left_s;     /* negative while unknown */
    int trials;        /* without `invalid` refusals */
    int failed_trials;
    int configs; /* distinct ones among the trials */
    int shapes_done;
} gt_tune_progress;
