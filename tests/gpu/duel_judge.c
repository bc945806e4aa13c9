/* The daemon's duel on a pipe: duel-judge COUNT REGIME. Prints "measure" with the side of each
 * sample that it wants, reads the runner's reply, and prints "won", "lost" or "disturbed" at each
 * end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/runners/protocol.h"
#include "daemon/tune/duel.h"
#include "daemon/tune/stats.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

static bool read_samples(gt_parsed_reply *parsed)
{
    char *line = NULL;
    size_t size = 0;
    ssize_t length = getline(&line, &size, stdin);
    cJSON *reply = length > 0 ? gt_json_parse(line, (size_t)length, NULL) : NULL;
    gt_read_reply(GT_STEP_MEASURE, reply, parsed);
    cJSON_Delete(reply);
    free(line);
    return parsed->reply.why == GT_WHY_NONE;
}

static bool play_round(gt_duel *duel, bool rested, gt_random *random)
{
    gt_duel_plan(duel, random);
    printf("measure");
    for (int i = 0; i < duel->side_count; i++)
        printf(" %d", duel->sides[i]);
    printf("\n");
    fflush(stdout);
    gt_parsed_reply parsed = {0};
    if (!read_samples(&parsed) || parsed.reply.sample_count != duel->side_count)
        return false;
    if (rested)
        gt_mark_throttled(&parsed.reply, duel->sides);
    gt_duel_record(duel, &parsed.reply);
    return true;
}

int main(int argc, char **argv)
{
    static const char *const ends[] = {
        [GT_DUEL_WON] = "won", [GT_DUEL_LOST] = "lost", [GT_DUEL_DISTURBED] = "disturbed"};
    int64_t count;
    if (argc != 3 || !gt_parse_int(argv[1], &count))
        return EXIT_FAILURE;
    bool rested = strcmp(argv[2], "rested") == 0;
    gt_random random = {.seed = 1};
    for (int64_t i = 0; i < count; i++) {
        gt_duel duel = {0};
        while (gt_duel_judge(&duel) == GT_DUEL_OPEN)
            if (!play_round(&duel, rested, &random))
                return EXIT_FAILURE;
        printf("%s\n", ends[gt_duel_judge(&duel)]);
    }
    return EXIT_SUCCESS;
}
