/* The tuner's state, shared by its phases. A job works through its shapes in batches, and each
 * batch goes through three phases: survey, explore and conclude. A phase is a function that is
 * called until it returns true, and never while an errand is running. Each call does a small piece
 * of work, which may start an errand or post a step. */
#pragma once

#include "daemon/tune/duel.h"
#include "daemon/tune/race.h"
#include "daemon/tune/screen.h"
#include "daemon/tune/search.h"
#include "daemon/tune/session.h"

enum { GT_NEIGHBOURS = 2 };

/* One of the job's shapes. Configs are GT_NONE where absent. */
typedef struct {
    int winner;
    bool pinned;
    int default_config;
    gt_ints imports;
    gt_ranked neighbours[GT_NEIGHBOURS]; /* winners, by distance */
    gt_ints starts;                      /* to try before searching, in order */
    double flops;
    double bytes;
    double floor_us;

    int trials;
    int refusals;
    bool exhausted; /* the search has nothing more to offer */
    gt_why why;     /* set if the shape itself failed */
    char *message;
    bool done;
} gt_task;

typedef struct {
    int cursor; /* into the batch */
    bool asked;
} gt_surveying;

typedef struct {
    int trial_limit;     /* the job's count of trials at which this batch stops */
    int first_trial;     /* and the count at which it began */
    double time_limit_s; /* likewise, on the search's clock */
    double start_s;
    gt_ints novelties; /* configs */

    int round;
    int cursor;
    int visit_limit; /* the shape's count of trials at which the visit ends */
    int idle_visits;

    int trial_shape; /* GT_NONE between trials */
    gt_screen screen;
} gt_exploring;

typedef enum { GT_STAGE_CHOOSE, GT_STAGE_RACE, GT_STAGE_DUEL, GT_STAGE_TIME } gt_stage;

typedef struct {
    int cursor;
    gt_stage stage;
    int sides[2]; /* incumbent and challenger */
    gt_race race;
    gt_duel duel;
    int rounds;
    gt_timing timing;
    gt_timing disturbed;
} gt_concluding;

typedef enum { GT_PHASE_BATCH, GT_PHASE_SURVEY, GT_PHASE_EXPLORE, GT_PHASE_CONCLUDE } gt_phase;

struct gt_tuner {
    gt_tune_options options;
    gt_constraints *constraints;
    gt_random random;
    gt_ledger ledger;
    gt_builds builds;
    gt_session session;
    gt_search *search;
    gt_task *tasks;
    int task_count;

    gt_ints batch; /* shapes */
    gt_phase phase;
    gt_surveying surveying;
    gt_exploring exploring;
    gt_concluding concluding;

    gt_step step;
    bool posted; /* a phase has written `step` */
    bool awaiting_reply;
    gt_trial trial;
    gt_verdict verdict;

    gt_tune_progress progress;
    gt_index tried_configs;
    double first_fraction; /* what earlier runs of the job had done */
    double active_s;
    double search_s;
    double last_s; /* NAN while the clock is stopped */
};

bool gt_survey(gt_tuner *tuner);
void gt_explore_begin(gt_tuner *tuner);
bool gt_explore(gt_tuner *tuner);
bool gt_conclude(gt_tuner *tuner);

/* The share of the batch's search that is done. */
double gt_explore_fraction(const gt_tuner *tuner);
/* Shapes of the job that are still to be searched. */
int gt_job_open_shapes(const gt_tuner *tuner);
bool gt_job_searches(const gt_tuner *tuner, int shape);

/* The config that a challenger must beat, or GT_NONE if neither winner nor default works. */
int gt_job_incumbent(const gt_tuner *tuner, int shape);
void gt_job_errand(gt_tuner *tuner, gt_errand_kind kind, int shape, const int *configs, int count);
/* Gives up on a shape for the reason that ended the last errand. */
void gt_job_fail_shape(gt_tuner *tuner, int shape);
void gt_job_count_trial(gt_tuner *tuner, int shape, int config, gt_why why, double log_time);

void gt_trial_begin(gt_tuner *tuner, int shape, int config);
/* Takes in the last errand, and starts the next or posts the trial. */
void gt_trial_continue(gt_tuner *tuner);

/* Posts the verdict of a shape whose concluding has come to an end. */
void gt_verdict_post(gt_tuner *tuner, int shape);
