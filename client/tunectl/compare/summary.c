#include "client/tunectl/compare/summary.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/compare/difference.h"
#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"

/* Of stock's likeliest tokens. The other side's longer list nearly always has them all. */
enum { COMPARED_TOKENS = 5 };

/* Six digits are more than any of them means. */
static void put(cJSON *object, const char *name, double figure)
{
    char *text = gt_format("%.6g", figure);
    gt_json_set(object, name,
                isfinite(figure) ? cJSON_CreateNumber(strtod(text, NULL)) : cJSON_CreateNull());
    free(text);
}

/* With `tokens`, the rate of those in that time. Null if the engine did not give the figure. */
static cJSON *compare_figure(const gt_load_plan *workload, const cJSON *runs, int load,
                             const char *name, double tokens)
{
    gt_side_samples sides[2] = {{.rounds = workload->rounds, .repeats = workload->repeats},
                                {.rounds = workload->rounds, .repeats = workload->repeats}};
    for (int run = 0; run < 2 * workload->rounds; run++) {
        const cJSON *samples = gt_json_get(cJSON_GetArrayItem(runs, run), "samples");
        for (int repeat = 0; repeat < workload->repeats; repeat++) {
            const cJSON *sample = cJSON_GetArrayItem(cJSON_GetArrayItem(samples, load), repeat);
            double seconds = gt_figure(sample, name);
            if (!(seconds > 0))
                return cJSON_CreateNull();
            sides[run % 2].values[run / 2][repeat] = tokens > 0 ? tokens / seconds : seconds;
        }
    }
    gt_difference found = gt_difference_of(sides);
    cJSON *json = gt_must(cJSON_CreateObject());
    put(json, "stock", found.mean[0]);
    put(json, "stock_spread", found.spread[0]);
    put(json, "gputune", found.mean[1]);
    put(json, "gputune_spread", found.spread[1]);
    put(json, "speedup",
        tokens > 0 ? found.mean[1] / found.mean[0] : found.mean[0] / found.mean[1]);
    put(json, "noise", found.noise);
    cJSON_AddBoolToObject(json, "within_noise", !found.significant);
    return json;
}

static cJSON *compare_load(const gt_load_plan *workload, const cJSON *runs, int index)
{
    const gt_load *load = &workload->loads[index];
    cJSON *json = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(json, "name", load->name);
    cJSON_AddNumberToObject(json, "requests", (double)load->requests);
    cJSON_AddNumberToObject(json, "prompt_tokens", (double)load->prompt_tokens);
    cJSON_AddNumberToObject(json, "output_tokens", (double)load->output_tokens);
    double tokens = (double)(load->requests * (load->prompt_tokens + load->output_tokens));
    gt_json_set(json, "tokens_per_s", compare_figure(workload, runs, index, "seconds", tokens));
    gt_json_set(json, "first_token_s", compare_figure(workload, runs, index, "first_token_s", 0));
    gt_json_set(json, "per_token_s", compare_figure(workload, runs, index, "per_token_s", 0));
    return json;
}

typedef struct {
    int steps, same_choices, logprobs;
    double squares;
} logprob_tally;

static void compare_step(const cJSON *stock, const cJSON *ours, logprob_tally *tally)
{
    double least = INFINITY;
    for (const cJSON *entry = ours ? ours->child : NULL; entry; entry = entry->next)
        least = fmin(least, entry->valuedouble);
    for (const cJSON *entry = stock ? stock->child : NULL; entry; entry = entry->next) {
        int rank = 0;
        for (const cJSON *other = stock->child; other; other = other->next)
            rank += other->valuedouble > entry->valuedouble;
        if (rank >= COMPARED_TOKENS)
            continue;
        /* A token that the other list lacks is at most as likely as that list's last. */
        double theirs = gt_json_number(ours, entry->string, fmin(least, entry->valuedouble));
        tally->squares += pow(theirs - entry->valuedouble, 2);
        tally->logprobs++;
    }
}

/* Once the sides have chosen different tokens, their later steps have different inputs. */
static void compare_answer(const cJSON *stock, const cJSON *ours, logprob_tally *tally)
{
    bool same = true;
    for (stock = stock->child, ours = ours->child; same && stock && ours;
         stock = stock->next, ours = ours->next) {
        compare_step(gt_json_get(stock, "top"), gt_json_get(ours, "top"), tally);
        same = gt_figure(stock, "token") == gt_figure(ours, "token");
        tally->steps++;
        tally->same_choices += same;
    }
}

static cJSON *compare_outputs(const cJSON *runs)
{
    logprob_tally tally = {0};
    for (const cJSON *run = runs->child; run && run->next; run = run->next->next) {
        const cJSON *stock = cJSON_GetArrayItem(gt_json_get(run, "answers"), 0);
        const cJSON *ours = cJSON_GetArrayItem(gt_json_get(run->next, "answers"), 0);
        for (; stock && ours; stock = stock->next, ours = ours->next)
            compare_answer(stock, ours, &tally);
    }
    cJSON *json = gt_must(cJSON_CreateObject());
    cJSON_AddNumberToObject(json, "steps", tally.steps);
    cJSON_AddNumberToObject(json, "same_choices", tally.same_choices);
    put(json, "logprob_rms", tally.logprobs ? sqrt(tally.squares / tally.logprobs) : NAN);
    return json;
}

void gt_summarise_runs(const gt_load_plan *workload, const cJSON *runs, cJSON *result)
{
    cJSON_AddNumberToObject(result, "repeats", workload->repeats);
    int index = 0;
    for (const cJSON *run = runs->child; run; run = run->next) {
        cJSON *json = gt_must(cJSON_CreateObject());
        cJSON_AddStringToObject(json, "side", index++ % 2 ? "gputune" : "stock");
        put(json, "start_s", gt_figure(run, "start_s"));
        cJSON_AddNumberToObject(json, "kv_tokens", gt_figure(run, "kv_tokens"));
        cJSON_AddItemToArray(gt_json_group(result, "runs"), json);
    }
    for (int load = 0; load < workload->load_count; load++)
        cJSON_AddItemToArray(gt_json_group(result, "loads"), compare_load(workload, runs, load));
    gt_json_set(result, "outputs", compare_outputs(runs));
}
