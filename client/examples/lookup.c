/* Looks up one config, as an inference process would. The socket comes from GPUTUNE_SOCKET.
 *
 *     gputune-lookup-example cpu_gemm "n=256 k=256" 100
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <gputune.h>

enum { EXIT_BAD_INPUT = 2, EXIT_NO_WINNER = 3 };

static int print_winner(gputune_table *table, int64_t value)
{
    char text[4096];
    gputune_config config;
    if (gputune_lookup(table, value, &config) != GPUTUNE_OK) {
        gputune_explain(table, value, text, sizeof text);
        fprintf(stderr, "miss: %s\n", text);
        return EXIT_NO_WINNER;
    }
    /* A real caller would launch its kernel with gputune_int(&config, "block_m", 64) and so on. */
    gputune_format(&config, text, sizeof text);
    puts(text);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    errno = 0;
    int64_t value = argc >= 4 ? strtoll(argv[3], &end, 10) : 0;
    if (argc < 4 || argc > 5 || errno || end == argv[3] || *end) {
        fprintf(stderr, "usage: %s OP \"AXIS=VALUE ...\" BUCKET_VALUE [TARGET]\n", argv[0]);
        return EXIT_BAD_INPUT;
    }
    gputune *gt;
    gputune_table *table;
    int code = gputune_open(NULL, 0, &gt);
    if (code == GPUTUNE_OK)
        code = gputune_bind(gt, argv[1], argv[2], argc == 5 ? argv[4] : NULL, &table);
    int status = EXIT_BAD_INPUT;
    if (code == GPUTUNE_OK)
        status = print_winner(table, value);
    else
        fprintf(stderr, "%s\n", gputune_strerror(code));
    gputune_close(gt);
    return status;
}
