#include "tests/unit/tune/sim.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/ops/manifest.h"
#include "schema/util/text.h"

/* What the runner spends on a sample besides the op itself. */
static const double SAMPLE_OVERHEAD_S = 300e-6;

static void require(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "sim: %s\n", rule);
    abort();
}

const gt_config *sim_parse(const char *text, gt_config *config)
{
    gt_error error = {0};
    require(gt_fields_parse(text, config, &error), error.message);
    return config;
}

bool sim_is(const gt_config *config, const char *text)
{
    gt_config other;
    return gt_fields_equal(config, sim_parse(text, &other));
}

double sim_gaussian(gt_random *random)
{
    double radius = sqrt(-2 * log(1 - gt_random_unit(random)));
    return radius * cos(2 * M_PI * gt_random_unit(random));
}

sim *sim_new(const char *manifest, const char *shapes, const char *default_config)
{
    sim *r = gt_alloc_array(1, sizeof *r);
    gt_error error = {0};
    char *text = gt_duplicate(manifest);
    bool plain_json = strchr(text, '"');
    for (char *quote = text; !plain_json && (quote = strchr(quote, '\''));)
        *quote = '"';
    r->op = gt_manifest_parse(text, strlen(text), ".", &error);
    free(text);
    require(r->op, error.message);
    r->constraints = gt_constraints_compile(r->op, &error);
    require(r->constraints, error.message);

    text = gt_duplicate(shapes);
    char *rest = NULL;
    for (char *word = strtok_r(text, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
        sim_parse(word, &r->shapes[r->shape_count++]);
    free(text);
    sim_parse(default_config, &r->default_config);
    r->compile_s = 1;
    return r;
}

void sim_free(sim *r)
{
    gt_tuner_free(r->tuner);
    gt_constraints_free(r->constraints);
    gt_op_free(r->op);
    gt_hash_index_free(&r->checked);
    gt_hash_index_free(&r->configs);
    free(r->trials);
    free(r);
}

gt_tuner *sim_start(sim *r)
{
    r->tuner = gt_tuner_new(r->op, r->constraints, r->shapes, r->shape_count, &r->options);
    return r->tuner;
}

static uint64_t key_of(uint64_t start, const gt_fields *fields)
{
    char text[GT_FIELDS_TEXT_SIZE];
    gt_fields_format(fields, text);
    return gt_mix(start, gt_hash(GT_HASH_START, text, strlen(text)));
}

static gt_why attempt(sim *r, sim_request request, const gt_shape *shape, const gt_config *config)
{
    gt_why why = r->fault ? r->fault(r, request, shape, config) : GT_WHY_NONE;
    if (config && request != SIM_MEASURE && why != GT_WHY_INVALID)
        gt_hash_index_set(&r->configs, key_of(0, config), 1);
    return why;
}

static void lose_runner(sim *r)
{
    r->prepared.count = 0;
    gt_hash_index_free(&r->checked);
}

void sim_interrupt(sim *r)
{
    lose_runner(r);
    gt_tuner_runner_lost(r->tuner, r->now_s);
}

static void start_compiles(sim *r)
{
    for (int i = 0; i < r->options.compile_workers; i++) {
        sim_worker *worker = &r->workers[i];
        if (worker->ends_s > 0 || !gt_tuner_take_compile(r->tuner, &worker->compile))
            continue;
        bool refused = r->fault && r->fault(r, SIM_COMPILE, &worker->compile.shape,
                                            &worker->compile.config) == GT_WHY_INVALID;
        double takes_s =
            refused ? 1e-4 : r->compile_s * (0.6 + 0.8 * gt_random_unit(&r->compile_random));
        worker->ends_s = r->now_s + takes_s;
        r->compiling_s += takes_s;
        r->compiles += !refused;
    }
}

static sim_worker *first_to_finish(sim *r)
{
    sim_worker *first = NULL;
    for (int i = 0; i < r->options.compile_workers; i++)
        if (r->workers[i].ends_s > 0 && (!first || r->workers[i].ends_s < first->ends_s))
            first = &r->workers[i];
    return first;
}

static void finish_compile(sim *r, sim_worker *worker)
{
    require(worker, "a wait needs a compile to wait for");
    r->now_s = fmax(r->now_s, worker->ends_s);
    worker->ends_s = 0;
    gt_why why = attempt(r, SIM_COMPILE, &worker->compile.shape, &worker->compile.config);
    gt_tuner_compiled(r->tuner, worker->compile.ticket, why, "made up", r->now_s);
    start_compiles(r);
}

static void prepare(sim *r, const gt_step *step, gt_reply *reply)
{
    r->prepares++;
    r->now_s += r->prepare_s;
    reply->why = attempt(r, SIM_PREPARE, step->shape, NULL);
    r->prepared = reply->why ? (gt_shape){0} : *step->shape;
    if (r->brief && !reply->why)
        r->brief(r, step->shape);
    reply->default_config = &r->default_config;
    reply->seeds = r->seeds;
    reply->seed_count = r->seed_count;
}

static void check(sim *r, const gt_config *config, gt_reply *reply)
{
    require(r->prepared.count, "check needs a prepared shape");
    reply->why = attempt(r, SIM_CHECK, &r->prepared, config);
    if (reply->why)
        return;
    gt_hash_index_set(&r->checked, key_of(key_of(0, &r->prepared), config), 1);
    r->now_s += 2 * (SAMPLE_OVERHEAD_S + r->time_us(r, &r->prepared, config) * 1e-6);
}

static void measure(sim *r, const gt_step *step, gt_reply *reply)
{
    double deadline_s = r->now_s + r->op->timeout_s;
    for (int i = 0; i < step->config_count && !reply->why; i++) {
        const gt_config *config = step->configs[i];
        require(gt_hash_index_get(&r->checked, key_of(key_of(0, &r->prepared), config)) != GT_NONE,
                "measure needs a check in this process");
        reply->why = attempt(r, SIM_MEASURE, &r->prepared, config);
        double time_us =
            r->time_us(r, &r->prepared, config) * (1 + r->noise * sim_gaussian(&r->random));
        if (gt_random_unit(&r->random) < r->outlier_rate)
            time_us *= 1.2;
        reply->time_us[reply->sample_count++] = time_us;
        r->now_s += SAMPLE_OVERHEAD_S + time_us * 1e-6;
        r->samples++;
        if (r->now_s > deadline_s) {
            reply->why = GT_WHY_TIMEOUT;
            r->timeouts++;
        }
    }
    if (r->tamper)
        r->tamper(r, reply);
}

static void serve(sim *r, const gt_step *step)
{
    gt_reply reply = {.message = "made up"};
    if (step->kind == GT_STEP_PREPARE)
        prepare(r, step, &reply);
    else if (step->kind == GT_STEP_CHECK)
        check(r, step->configs[0], &reply);
    else if (step->kind == GT_STEP_RESTART)
        lose_runner(r);
    else
        measure(r, step, &reply);
    reply.runner_lost = reply.why == GT_WHY_CRASH || reply.why == GT_WHY_TIMEOUT;
    if (reply.runner_lost)
        lose_runner(r);
    gt_tuner_reply(r->tuner, &reply, r->now_s);
}

static void keep_trial(sim *r, const gt_trial *trial)
{
    for (int i = 0; i < r->trial_count; i++)
        require(r->trials[i].shape != trial->shape ||
                    !gt_fields_equal(&r->trials[i].config, &trial->config),
                "each trial comes once");
    r->trials = gt_add_slot(r->trials, r->trial_count, sizeof *r->trials);
    r->trials[r->trial_count++] = *trial;
    r->counted_trials += trial->why != GT_WHY_INVALID;
}

gt_step_kind sim_step(sim *r)
{
    if (!r->tuner)
        sim_start(r);
    for (sim_worker *worker; (worker = first_to_finish(r)) && worker->ends_s <= r->now_s;)
        finish_compile(r, worker);
    double before = gt_tuner_progress(r->tuner).fraction;
    const gt_step *step = gt_tuner_next(r->tuner, r->now_s);
    double after = gt_tuner_progress(r->tuner).fraction;
    require(before <= after && after <= 1, "progress rises to 1");
    gt_step_kind kind = step->kind;
    start_compiles(r);

    if (kind == GT_STEP_WAIT) {
        finish_compile(r, first_to_finish(r));
    } else if (kind == GT_STEP_TRIAL) {
        keep_trial(r, step->trial);
    } else if (kind == GT_STEP_VERDICT) {
        r->verdicts[step->verdict->shape] = *step->verdict;
        require(++r->verdict_count <= r->shape_count, "each shape has one verdict");
    } else if (kind != GT_STEP_DONE) {
        serve(r, step);
    }
    return kind;
}

void sim_run(sim *r)
{
    while (sim_step(r) != GT_STEP_DONE)
        continue;
    require(gt_tuner_progress(r->tuner).shapes_done == r->shape_count, "every shape ends");
}
