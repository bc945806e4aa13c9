/* simulation JOBS [FIRST_SEED]: drives the tuner through jobs with random runner faults, timeouts
 * and noise, and holds it to one invariant. The served config never becomes truly slower, unless
 * the old one does not work or an operator asked. Each seed is one shape's life of several jobs. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "schema/util/text.h"
#include "tests/unit/tune/sim.h"

enum { CONFIGS = 6, JOBS_IN_A_LIFE = 5, LONGEST_SPELL = 12 };

static const char MANIFEST[] = "{'name': 'life', 'runner': ['x'], 'device': 'cpu', 'timeout_s': 10,"
                               " 'shape': {'n': {'match': 'nearest', 'sweep': [8, 16, 32]}},"
                               " 'params': {'a': {'values': [0, 1, 2, 3, 4, 5]}}}";

/* The last config may be the fastest in most launches, and the slowest on average. */
static const double STALL_SHARE = 0.3;
static const double STALL_FACTOR = 10;

typedef struct {
    gt_random random;
    double usual_us[CONFIGS];
    bool last_stalls;
    int served; /* GT_NONE: the default, which is config 0 */
    bool imported;
    bool pinned;

    /* These are drawn anew for each job. */
    gt_why broken[CONFIGS];
    sim_request breaks_at;
    double fault_rate; /* for each check, prepare and sample */
    double spell_rate; /* of runs of requests that all fail, as when the node is out of memory */
    int spell;
    gt_why spell_why;
    double slowed_share;
    double pace; /* of the node, which drifts */
} life;

typedef struct {
    int64_t jobs;
    int64_t faults;
    int64_t timeouts;
    int64_t faster;
    int64_t broken_left;
    int64_t failed;
    int64_t violations;
} census;

static census seen;

static bool chance(life *self, double probability)
{
    return gt_random_unit(&self->random) < probability;
}

static gt_why transient_failure(life *self)
{
    static const gt_why kinds[] = {GT_WHY_CRASH, GT_WHY_TIMEOUT, GT_WHY_MEMORY, GT_WHY_ERROR};
    return kinds[gt_random_below(&self->random, GT_COUNT(kinds))];
}

static int index_of(const gt_config *config)
{
    return (int)gt_fields_int(config, "a", 0);
}

static double mean_us(const life *self, int config)
{
    bool stalls = self->last_stalls && config == CONFIGS - 1;
    return self->usual_us[config] * (stalls ? 1 + STALL_SHARE * (STALL_FACTOR - 1) : 1);
}

static double time_us(sim *r, const gt_shape *shape, const gt_config *config)
{
    (void)shape;
    life *self = r->context;
    if (chance(self, 0.01))
        self->pace = 1 + 0.2 * gt_random_unit(&self->random);
    bool stalls = self->last_stalls && index_of(config) == CONFIGS - 1 && chance(self, STALL_SHARE);
    return self->usual_us[index_of(config)] * self->pace * (stalls ? STALL_FACTOR : 1) *
           (chance(self, self->slowed_share) ? 1.15 : 1);
}

static gt_why fault(sim *r, sim_request request, const gt_shape *shape, const gt_config *config)
{
    (void)shape;
    life *self = r->context;
    if (config && request == self->breaks_at && self->broken[index_of(config)])
        return self->broken[index_of(config)];
    if (!self->spell && chance(self, self->spell_rate)) {
        self->spell = 1 + gt_random_below(&self->random, LONGEST_SPELL);
        self->spell_why = transient_failure(self);
    }
    if (!self->spell && !chance(self, self->fault_rate))
        return GT_WHY_NONE;
    seen.faults++;
    if (!self->spell)
        return transient_failure(self);
    self->spell--;
    return self->spell_why;
}

static life begin_life(uint64_t seed)
{
    life self = {.random.seed = seed, .served = GT_NONE};
    /* At the slower scale one sample fits the timeout, and a duel's round does not. */
    double scale_us = chance(&self, 0.3) ? 4e5 : 100;
    double step = chance(&self, 0.5) ? 0.005 : 0.05;
    for (int i = 0; i < CONFIGS; i++)
        self.usual_us[i] = scale_us * (1 + step * gt_random_below(&self.random, 12));
    self.last_stalls = chance(&self, 0.2);
    if (self.last_stalls)
        self.usual_us[CONFIGS - 1] = 0.9 * scale_us;
    return self;
}

static void draw_conditions(life *self)
{
    for (int i = 0; i < CONFIGS; i++) {
        gt_why why = GT_WHY_INVALID + gt_random_below(&self->random, GT_WHY_TIMEOUT);
        self->broken[i] = chance(self, 0.05) ? why : GT_WHY_NONE;
    }
    self->breaks_at = chance(self, 0.5) ? SIM_CHECK : SIM_MEASURE;
    self->fault_rate = chance(self, 0.6) ? 0.04 * gt_random_unit(&self->random) : 0;
    self->spell_rate = chance(self, 0.4) ? 0.01 * gt_random_unit(&self->random) : 0;
    self->spell = 0;
    self->slowed_share = chance(self, 0.5) ? 0.3 : 0;
    self->pace = 1;
}

static void let_an_operator_act(life *self)
{
    self->pinned = false;
    if (!chance(self, 0.2))
        return;
    self->served = gt_random_below(&self->random, CONFIGS);
    self->imported = chance(self, 0.6);
    self->pinned = !self->imported && chance(self, 0.5);
}

static gt_verdict run_job(life *self)
{
    sim *r = sim_new(MANIFEST, "n=16", "a=0");
    r->time_us = time_us;
    r->fault = fault;
    r->context = self;
    r->noise = chance(self, 0.8) ? 0.004 : 0.03;
    r->options.seed = r->random.seed = gt_mix(self->random.seed, self->random.drawn);
    r->options.mode = chance(self, 0.3) ? GT_TUNE_RECHECK : GT_TUNE_SEARCH;
    r->options.trials = gt_random_below(&self->random, CONFIGS + 1);
    gt_tuner *tuner = sim_start(r);
    gt_config served = {0};
    gt_fields_set(&served, "a", gt_value_int(self->served), NULL);
    if (self->imported)
        gt_tuner_know_served_import(tuner, 0, &served);
    else if (self->served != GT_NONE)
        gt_tuner_know_winner(tuner, 0, &served, self->pinned);
    while (sim_step(r) != GT_STEP_DONE)
        if (chance(self, 0.002))
            sim_interrupt(r);
    gt_verdict verdict = r->verdicts[0];
    seen.timeouts += r->timeouts;
    sim_free(r);
    return verdict;
}

/* Applies the verdict as the store does. */
static void judge(life *self, const gt_verdict *verdict)
{
    int before = self->served == GT_NONE ? 0 : self->served;
    bool failed = verdict->outcome == GT_OUTCOME_FAILED;
    if (!failed || verdict->winner_broken) {
        self->served = failed ? GT_NONE : index_of(&verdict->winner);
        self->imported = false;
    }
    int after = self->served == GT_NONE ? 0 : self->served;
    bool slower = mean_us(self, after) > mean_us(self, before);
    seen.jobs++;
    seen.failed += failed;
    seen.faster += mean_us(self, after) < mean_us(self, before);
    seen.broken_left += self->broken[before] && after != before;
    if (!self->broken[before] && (slower || verdict->winner_broken)) {
        seen.violations++;
        printf("seed %" PRIu64 ": a=%d (%.0f us) gave way to a=%d (%.0f us); %s\n",
               self->random.seed, before, mean_us(self, before), after, mean_us(self, after),
               verdict->note);
    }
}

int main(int argc, char **argv)
{
    int64_t jobs;
    int64_t seed = 1;
    if (argc < 2 || !gt_parse_int(argv[1], &jobs) || (argc > 2 && !gt_parse_int(argv[2], &seed))) {
        fputs("usage: simulation JOBS [FIRST_SEED]\n", stderr);
        return 2;
    }
    while (seen.jobs < jobs) {
        life self = begin_life((uint64_t)seed++);
        for (int i = 0; i < JOBS_IN_A_LIFE; i++) {
            let_an_operator_act(&self);
            draw_conditions(&self);
            gt_verdict verdict = run_job(&self);
            judge(&self, &verdict);
        }
    }
    printf("%" PRId64 " jobs met %" PRId64 " faults, and %" PRId64 " requests were too long.\n",
           seen.jobs, seen.faults, seen.timeouts);
    printf("%" PRId64 " found a faster config, %" PRId64 " dropped a broken one, %" PRId64
           " failed, and %" PRId64 " broke the invariant.\n",
           seen.faster, seen.broken_left, seen.failed, seen.violations);
    /* A tuner that never changed anything would hold the invariant too. */
    return seen.violations == 0 && seen.faster >= seen.jobs / 10 ? EXIT_SUCCESS : EXIT_FAILURE;
}
