/* Commands and options as roff. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/manual/parts.h"
#include "client/tunectl/commands/commands.h"
#include "schema/util/memory.h"

/* One input line, which roff prints as it stands, fit to be pasted into a shell. Takes `text`. */
static void write_text(FILE *out, const char *font, char *text)
{
    static const char special[] = "\\-'`\"~^";
    static const char *const escapes[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                          "\\(dq", "\\(ti", "\\(ha"};
    fprintf(out, "\\f%s", font);
    for (const char *at = text; *at; at++) {
        const char *found = strchr(special, *at);
        if (found)
            fputs(escapes[found - special], out);
        else
            fputc(*at == '\n' ? ' ' : *at, out);
    }
    fputs("\\fR\n", out);
    free(text);
}

/* Takes `label`. */
static void write_item(FILE *out, char *label, const char *text)
{
    fputs(".TP\n", out);
    write_text(out, "B", label);
    write_text(out, "R", gt_format("%s", text));
}

static void write_options(FILE *out, uint64_t chosen)
{
    for (int id = 0; id < GT_OPTION_COUNT; id++) {
        const gt_option *option = &gt_options[id];
        if (!(chosen & GT_OPTION_BIT(id)))
            continue;
        char *label = gt_format("--%s", option->name);
        if (option->placeholder)
            gt_extend(&label, " ", "%s", option->placeholder);
        write_item(out, label, option->summary);
    }
}

void gt_write_global_options(FILE *out)
{
    write_options(out, ~(GT_OPTION_BIT(GT_FIRST_GLOBAL_OPTION) - 1));
}

static void write_command(FILE *out, const gt_command *command)
{
    fprintf(out, ".SS %s\n", command->name);
    write_text(out, "B", gt_format("tunectl %s %s", command->name, command->usage));
    fputs(".PP\n", out);
    write_text(out, "R", gt_format("%c%s.", toupper(command->summary[0]), command->summary + 1));
    if (command->details)
        write_text(out, "R", gt_format("%s", command->details));
    write_options(out, command->options);
    fputs(".PP\nExamples:\n.RS 2\n.nf\n", out);
    for (int i = 0; i < GT_MAX_EXAMPLES && command->examples[i]; i++)
        write_text(out, "R", gt_format("tunectl %s", command->examples[i]));
    fputs(".fi\n.RE\n", out);
}

void gt_write_command_pages(FILE *out)
{
    for (const gt_command *command = gt_commands; command->name; command++)
        write_command(out, command);
}

/* An option's line is "  --flag VALUE  meaning"; a deeper line continues the meaning. */
void gt_write_daemon_options(FILE *out, const char *help)
{
    char *lines = gt_format("%s", help);
    bool in_option = false;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        bool starts = strncmp(line, "  -", 3) == 0;
        in_option = starts || (in_option && strncmp(line, "   ", 3) == 0);
        if (starts) {
            const char *gap = strstr(line + 2, "  ");
            int length = gap ? (int)(gap - line) : (int)strlen(line);
            fputs(".TP\n", out);
            write_text(out, "B", gt_format("%.*s", length - 2, line + 2));
            line += length;
        }
        if (in_option)
            write_text(out, "R", gt_format("%s", line + strspn(line, " ")));
    }
    free(lines);
}
