/* An application of the first release. Later libraries must run it unchanged: never edit it.
 * It looks up `toy` at each size given, having it tuned first if the size begins with '+'. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <gputune.h>

enum { PATIENCE_MS = 60000 };

static int tune(gputune *gt, gputune_table *table, int64_t tokens)
{
    gputune_job job;
    int code = gputune_tune(table, &tokens, 1, &job);
    return code == GPUTUNE_OK ? gputune_wait(gt, &job, PATIENCE_MS) : code;
}

static int show(gputune *gt, gputune_table *table, int64_t tokens)
{
    gputune_config config;
    char text[64];
    gputune_freeze(gt);
    int code = gputune_lookup(table, tokens, &config);
    gputune_thaw(gt);
    if (code != GPUTUNE_OK) {
        puts("miss");
        return code == GPUTUNE_MISS ? GPUTUNE_OK : code;
    }
    gputune_format(&config, text, sizeof text);
    printf("%" PRId64 " %" PRId64 " %s\n", config.bucket, gputune_int(&config, "a", 0), text);
    return GPUTUNE_OK;
}

int main(int argc, char **argv)
{
    gputune *gt = NULL;
    gputune_table *table = NULL;
    int code = gputune_open(NULL, 0, &gt);
    if (code == GPUTUNE_OK)
        code = gputune_bind(gt, "toy", "dtype=bfloat16", "Toy", &table);
    for (int i = 1; i < argc && code == GPUTUNE_OK; i++) {
        int64_t tokens = strtoll(argv[i], NULL, 10);
        if (argv[i][0] == '+')
            code = tune(gt, table, tokens);
        if (code == GPUTUNE_OK)
            code = show(gt, table, tokens);
    }
    if (code != GPUTUNE_OK)
        fprintf(stderr, "%s\n", gputune_strerror(code));
    gputune_close(gt);
    return code;
}
