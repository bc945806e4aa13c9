/* Prints how often each challenger wins under each interference, and at what cost. */
#include <stdio.h>

#include "schema/util/text.h"
#include "tests/bench/duel_model.h"

static const struct {
    const char *name;
    duel_rival rival;
    bool brief;
    int duels;
} ROWS[] = {
    {"twin", {.gain = 0}, false, 50000},
    {"twin, brief", {.gain = 0}, true, 50000},
    {"3% gain", {.gain = 0.03}, false, 4000},
    {"5% gain", {.gain = 0.05}, false, 4000},
    {"10% gain, brief", {.gain = 0.1}, true, 4000},
    {"1 in 25 stalls 10x", {1 / 0.9 - 1, 0.04, 10}, true, 4000},
    {"1 in 10 stalls 3x", {1 / 0.9 - 1, 0.1, 3}, true, 4000},
};

int main(void)
{
    printf("%-22s %-20s %7s %9s %8s\n", "interference", "challenger", "duels", "won", "samples");
    for (const interference *node = INTERFERENCES; node < INTERFERENCES + INTERFERENCE_COUNT;
         node++)
        for (size_t i = 0; i < GT_COUNT(ROWS); i++) {
            duel_rates rates = run_duels(node, &ROWS[i].rival, ROWS[i].brief, ROWS[i].duels);
            printf("%-22s %-20s %7d %8.3f%% %8.0f\n", node->name, ROWS[i].name, ROWS[i].duels,
                   100 * rates.won, rates.samples);
        }
    puts("Those that stall are usually 10% faster, and slower on average.");
    return 0;
}
