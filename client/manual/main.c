/* gputuned --help | write-manual TEMPLATE OUTPUT. Runs during the build, and is not installed. */
#include <stdlib.h>
#include <string.h>

#include "client/manual/parts.h"

static void write_line(FILE *out, const char *line, const char *daemon_help)
{
    const char *version = strstr(line, "@VERSION@");
    if (version)
        fprintf(out, "%.*s" GPUTUNE_VERSION "%s", (int)(version - line), line,
                version + strlen("@VERSION@"));
    else if (strcmp(line, "@COMMANDS@\n") == 0)
        gt_write_command_pages(out);
    else if (strcmp(line, "@GLOBAL_OPTIONS@\n") == 0)
        gt_write_global_options(out);
    else if (strcmp(line, "@DAEMON_OPTIONS@\n") == 0)
        gt_write_daemon_options(out, daemon_help);
    else if (strcmp(line, "# @TABLES@\n") == 0)
        gt_write_completion_tables(out);
    else
        fputs(line, out);
}

int main(int argc, char **argv)
{
    static char daemon_help[1 << 16];
    if (argc != 3 || fread(daemon_help, 1, sizeof daemon_help - 1, stdin) == 0) {
        fputs("usage: gputuned --help | write-manual TEMPLATE OUTPUT\n", stderr);
        return EXIT_FAILURE;
    }
    FILE *template = fopen(argv[1], "re");
    FILE *out = template ? fopen(argv[2], "we") : NULL;
    if (!out) {
        perror(template ? argv[2] : argv[1]);
        return EXIT_FAILURE;
    }
    for (char line[1024]; fgets(line, sizeof line, template);)
        write_line(out, line, daemon_help);
    fclose(template);
    return fclose(out) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
