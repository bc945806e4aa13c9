#include <ctype.h>
#include <stdlib.h>

#include "client/tunectl/commands/commands.h"
#include "schema/util/memory.h"

enum { COMMAND_INDENT = 28, OPTION_INDENT = 22 };

static void print_section(const gt_screen *screen, const char *title)
{
    gt_newline(screen);
    gt_write_wrapped(screen, GT_BOLD, 0, "%s:", title);
}

static void print_options(const gt_screen *screen, const char *title, uint64_t chosen)
{
    print_section(screen, title);
    for (int id = 0; id < GT_OPTION_COUNT; id++) {
        const gt_option *option = &gt_options[id];
        if (!(chosen & GT_OPTION_BIT(id)))
            continue;
        char *label =
            gt_format("  --%s %s", option->name, option->placeholder ? option->placeholder : "");
        gt_write_entry(screen, OPTION_INDENT, label, "%s", option->summary);
        free(label);
    }
}

static void print_global_options(const gt_screen *screen)
{
    print_options(screen, "Options for every command",
                  ~(GT_OPTION_BIT(GT_FIRST_GLOBAL_OPTION) - 1));
}

/* Never wrapped, so that it can be pasted. */
static void print_example(const gt_screen *screen, const char *example)
{
    gt_write(screen, GT_PLAIN, "  tunectl %s", example);
    gt_newline(screen);
}

void gt_print_overview(const gt_screen *screen, const gt_command *commands)
{
    gt_write_entry(screen, 7, "Usage:", "tunectl [OPTIONS] COMMAND [ARGUMENTS]");
    gt_newline(screen);
    gt_write_wrapped(screen, GT_PLAIN, 0,
                     "Tunes GPU kernels through gputuned and shows the winners.");
    print_section(screen, "Commands");
    for (const gt_command *command = commands; command->name; command++) {
        char *label = gt_format("  %s %s", command->name, command->usage);
        gt_write_entry(screen, COMMAND_INDENT, label, "%s", command->summary);
        free(label);
    }
    print_global_options(screen);
    print_section(screen, "Examples");
    print_example(screen, "tune fused_moe experts=8 topk=2 hidden=4096 intermediate=7168 --wait");
    print_example(screen,
                  "get fused_moe tokens=100 experts=8 topk=2 hidden=4096 intermediate=7168");
    print_example(screen, "--local state tune cpu_gemm m=64 n=256 k=256    # no daemon, no GPU");
    gt_newline(screen);
    gt_write_entry(screen, 13,
                   "Exit status:", "0 done, 1 failed, 2 bad input, 3 no winner, 4 no daemon");
}

void gt_print_command_help(const gt_screen *screen, const gt_command *command)
{
    gt_write_entry(screen, 7, "Usage:", "tunectl %s%s%s [OPTIONS]", command->name,
                   *command->usage ? " " : "", command->usage);
    gt_newline(screen);
    gt_write_wrapped(screen, GT_PLAIN, 0, "%c%s.%s%s", toupper(command->summary[0]),
                     command->summary + 1, command->details ? " " : "",
                     command->details ? command->details : "");
    if (command->options)
        print_options(screen, "Options", command->options);
    print_global_options(screen);
    print_section(screen, "Examples");
    for (int i = 0; i < GT_MAX_EXAMPLES && command->examples[i]; i++)
        print_example(screen, command->examples[i]);
}
