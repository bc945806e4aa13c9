#include "daemon/tune/race.h"

#include <math.h>
#include <string.h>

#include "daemon/tune/core/containers.h"
#include "daemon/tune/stats.h"

enum { HEAT_SAMPLES = 32, MAX_HEAT_LAPS = 10 };

void gt_race_start(gt_race *race, const int *configs, int count)
{
    *race = (gt_race){.count = count};
    for (int i = 0; i < count; i++)
        race->entrants[i].config = configs[i];
}

int gt_race_plan(gt_race *race, gt_random *random, int configs[GT_MAX_MEASURE])
{
    race->order_count = 0;
    for (int lap = 0; lap < MAX_HEAT_LAPS && (lap + 1) * race->count <= HEAT_SAMPLES; lap++) {
        int *order = &race->order[race->order_count];
        for (int i = 0; i < race->count; i++)
            order[i] = i;
        gt_random_shuffle(random, order, race->count);
        race->order_count += race->count;
    }
    for (int i = 0; i < race->order_count; i++)
        configs[i] = race->entrants[race->order[i]].config;
    return race->order_count;
}

/* The field's median in one lap. Subtracting it removes drift. */
static double lap_pace(const gt_race *race, int lap)
{
    double clean[GT_MAX_ENTRANTS];
    int count = 0;
    for (int i = 0; i < race->count; i++)
        if (!isnan(race->entrants[i].log_times[lap]))
            clean[count++] = race->entrants[i].log_times[lap];
    return count > 1 ? gt_stats_median(clean, count) : NAN;
}

static double lag_behind_field(const gt_race *race, const gt_entrant *entrant)
{
    double lags[GT_MAX_SAMPLES];
    int count = 0;
    for (int lap = 0; lap < race->laps; lap++) {
        double lag = entrant->log_times[lap] - lap_pace(race, lap);
        if (!isnan(lag))
            lags[count++] = lag;
    }
    return gt_stats_midmean(lags, count);
}

void gt_race_record(gt_race *race, const gt_reply *reply)
{
    for (int i = 0; i < race->order_count; i++)
        race->entrants[race->order[i]].log_times[race->laps + i / race->count] =
            reply->disturbed[i] ? NAN : log(reply->time_us[i]);
    race->laps += race->order_count / race->count;

    gt_ranked ranks[GT_MAX_ENTRANTS] = {0};
    for (int i = 0; i < race->count; i++)
        ranks[i] = (gt_ranked){lag_behind_field(race, &race->entrants[i]), i};
    gt_rank(ranks, race->count);

    gt_entrant field[GT_MAX_ENTRANTS];
    memcpy(field, race->entrants, sizeof field);
    race->count = (race->count + 1) / 2;
    for (int i = 0; i < race->count; i++)
        race->entrants[i] = field[ranks[i].index];
}
