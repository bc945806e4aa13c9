/* The tuner's state, shared by its phases. A job works through its shapes in batches, and each
 * batch goes through three phases: survey, explore and conclude. A phase is a function that is
 * called until it returns true, and never while an action is running. Each call does a small piece
 * of work, which may start an action or post a step. */
#pragma once

#include "daemon/tune/duel.h"
#include "daemon/tune/flanks.h"
#include "daemon/tune/race.h"
#include "daemon/tune/screening.h"
#include "daemon/tune/search/search.h"
#include "daemon/tune/session.h"

enum { GT_NEIGHBOURS = 2, GT_MAX_BATCH = 48 };

/* One of the job's shapes. Configs are GT_NONE where absent. */
typedef struct {
    int winner;
    bool pinned;
    int served_import; /* in place of a winner */
    int default_config;
    gt_ints imports;
    gt_ranked neighbours[GT_NEIGHBOURS]; /* winners, by distance */
    gt_ints starts;                      /* to try before searching, in order */
    double flops;
    double bytes;
    double floor_us;

    int trials;
    int refusals;
    double gain;    /* of the search's last offer */
    bool exhausted; /* the search has nothing more to offer */
    gt_why why;     /* set if the shape itself failed */
    char *message;
    bool toolchain_broken;
    gt_ints retrying;  /* configs whose failure is set aside for another try */
    gt_ints retried;   /* once for each such try */
    gt_ints stalling;  /* challengers that lost a duel by their mean */
    int disqualified;  /* the first challenger that failed a probe, */
    int failed_probe;  /* and the shape at which it did */
    int skipped_probe; /* a shape that the runner could not prepare */
    bool done;
} gt_task;

typedef struct {
    int cursor; /* into the batch */
    bool asked;
} gt_surveying;

/* What the batch may spend. */
typedef struct {
    int trials;
    int first_trial; /* the job's count of trials when the batch began */
    double seconds;
    double start_s;    /* likewise, on the search's clock */
    double sharing;    /* 0 for one shape, and nearly 1 for many */
    gt_ints novelties; /* configs, once for each group that was novel */
} gt_effort;

typedef struct {
    int round;
    int cursor;
    double bar;         /* the gain that makes a shape worth a prepare in this round */
    double visit_limit; /* the shape's count of trials at which the visit ends */
    int visit_builds;
    int idle_visits;
    int quiet_since; /* the job's count of trials when a build was last ordered or settled */

    int trial_shape; /* GT_NONE between trials */
    gt_screening screen;
    bool asked_default; /* whether it builds, after this trial's config did not */
} gt_exploring;

typedef enum {
    GT_STAGE_CHOOSE,
    GT_STAGE_RACE,
    GT_STAGE_DUEL,
    GT_STAGE_DEFEND,
    GT_STAGE_TIME
} gt_stage;

typedef enum {
    GT_PROBE_NONE,
    GT_PROBE_BELOW, /* the two flanks, where both sides are timed */
    GT_PROBE_ABOVE,
    GT_PROBE_SMALLEST, /* at these two the challenger is only checked */
    GT_PROBE_ODD,
    GT_PROBES_END,
} gt_probe;

typedef struct {
    int cursor;
    gt_stage stage;
    gt_probe probe; /* the one under way, after the stage has ended */
    int sides[2];   /* incumbent and challenger */
    gt_race race;
    gt_duel duel;
    gt_flanks flanks;
    int rounds;
    gt_timing timing;
    gt_timing disturbed;
    gt_error unfinished; /* why the duel was given up, or "" */
    bool defending;      /* a second duel, of the served import with the first one's winner */
} gt_concluding;

typedef enum { GT_PHASE_BATCH, GT_PHASE_SURVEY, GT_PHASE_EXPLORE, GT_PHASE_CONCLUDE } gt_phase;

struct gt_tuner {
    gt_tune_options options;
    gt_constraints *constraints;
    gt_random random;
    gt_ledger ledger;
    gt_builds builds;
    gt_runner_session session;
    gt_search *search;
    gt_task *tasks;
    int task_count;
    gt_proposal proposal;
    int proposed;     /* its config */
    gt_ints stalling; /* configs that lost a duel by their mean, at any shape */

    gt_ints batch; /* shapes */
    gt_phase phase;
    gt_effort effort;
    gt_surveying surveying;
    gt_exploring exploring;
    gt_concluding concluding;
    gt_concluding first_duel; /* while `concluding` is defending */

    gt_step step;
    bool posted; /* a phase has written `step` */
    bool awaiting_reply;
    gt_trial trial;
    gt_verdict verdict;

    gt_tune_progress progress;
    gt_hash_index tried_configs;
    double first_fraction; /* what earlier runs of the job had done */
    double active_s;
    double search_s;
    double asked_s; /* when `step` was given out */
    double last_s;  /* NAN while the clock is stopped */
};

bool gt_survey(gt_tuner *tuner);
bool gt_explore(gt_tuner *tuner);
bool gt_conclude(gt_tuner *tuner);

/* Sets the limits, once the batch is surveyed. */
void gt_effort_begin(gt_tuner *tuner);
/* The share of the trials or of the time that is spent, whichever is larger. */
double gt_effort_fraction(const gt_tuner *tuner);
/* Less those set aside for incumbents. */
int gt_effort_trials_left(const gt_tuner *tuner);
/* The batch's total, judging by the pace so far where time is the tighter limit. */
double gt_effort_expected_trials(const gt_tuner *tuner);
/* How many builds may be pending. More keep the workers busy, but each is chosen knowing less. */
int gt_effort_lookahead(const gt_tuner *tuner);
gt_means gt_effort_means(const gt_tuner *tuner);
/* Charges for whatever is novel in a config. */
void gt_effort_adopt(gt_tuner *tuner, int config);

/* Shapes of the job that are still to be searched. */
int gt_tuner_open_shapes(const gt_tuner *tuner);
bool gt_tuner_searches(const gt_tuner *tuner, int shape);
/* Whether the op lists its configs, and the job is to try no others. */
bool gt_tuner_keeps_to_list(const gt_tuner *tuner);

/* How a config has failed at a shape, unless it is having another try. */
gt_why gt_tuner_why(const gt_tuner *tuner, int shape, int config);
/* Whether there is a proposal, and it cannot be served at this shape. */
bool gt_tuner_refuses_proposal(const gt_tuner *tuner, int shape);

/* The config that a challenger must beat, or GT_NONE if neither winner nor default works. */
int gt_tuner_incumbent(const gt_tuner *tuner, int shape);
/* Whether the shape's served import cannot stay. `text` (may be NULL) gets why. */
bool gt_tuner_import_flaw(const gt_tuner *tuner, int shape, gt_error *text);
/* The incumbent if it has had no trial, else GT_NONE. It gets one whatever the limits. */
int gt_tuner_untimed_incumbent(const gt_tuner *tuner, int shape);
/* These add a config to a shape's starts and have it built. The winner and the default are
 * required whatever the manifest says; a suggestion must meet the constraints. */
void gt_tuner_require(gt_tuner *tuner, int shape, int config);
void gt_tuner_suggest(gt_tuner *tuner, int shape, int config);
void gt_tuner_start_action(gt_tuner *tuner, gt_action_kind kind, int shape, const int *configs,
                           int count);
/* Gives up on a shape for the reason that ended the last action. */
void gt_tuner_fail_shape(gt_tuner *tuner, int shape);
void gt_tuner_count_trial(gt_tuner *tuner, int shape, int config, gt_why why, double log_time);

void gt_trial_begin(gt_tuner *tuner, int shape, int config);
/* Takes in the last action, and starts the next or posts the trial. */
void gt_trial_continue(gt_tuner *tuner);

/* Whether a config that has failed so gets another try. Counts it. */
bool gt_retry_grant(gt_task *task, int config, gt_why why);
/* Sets aside the failure of what is served at the shape, if it gets another try. */
bool gt_retry_served(gt_tuner *tuner, int shape);
/* The config has failed again. */
void gt_retry_end(gt_task *task, int config);

void gt_grow_edges(gt_tuner *tuner, int shape);

bool gt_probe_is_flank(gt_probe probe);
/* Where a config must yet be tried to be promoted at `shape`; GT_NONE if that probe is moot. */
int gt_probe_shape(gt_tuner *tuner, int shape, int config, gt_probe probe);

/* Posts the verdict of a shape whose concluding has come to an end. */
void gt_verdict_post(gt_tuner *tuner, int shape, bool replaced);
