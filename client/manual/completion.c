/* Commands and options as the bash arrays that tunectl.bash.in works from. */
#include "client/manual/parts.h"
#include "client/tunectl/commands/commands.h"

static void write_option_names(FILE *out, uint64_t chosen)
{
    for (int id = 0; id < GT_OPTION_COUNT; id++)
        if (chosen & GT_OPTION_BIT(id))
            fprintf(out, " --%s", gt_options[id].name);
}

void gt_write_completion_tables(FILE *out)
{
    fputs("_tunectl_global_options='", out);
    write_option_names(out, ~(GT_OPTION_BIT(GT_FIRST_GLOBAL_OPTION) - 1));
    fputs("'\n", out);
    for (const gt_command *command = gt_commands; command->name; command++) {
        fprintf(out, "_tunectl_usage[%s]='%s'\n", command->name, command->usage);
        fprintf(out, "_tunectl_options[%s]='", command->name);
        write_option_names(out, command->options);
        fputs("'\n", out);
    }
    for (int id = 0; id < GT_OPTION_COUNT; id++)
        if (gt_options[id].kind != GT_TAKES_NOTHING)
            fprintf(out, "_tunectl_value[--%s]='%s'\n", gt_options[id].name,
                    gt_options[id].placeholder);
}
