#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "schema/util/memory.h"

static gt_exit check_usage(gt_session *session, const gt_command *command)
{
    const gt_arguments *arguments = session->arguments;
    const char *name = command->name;
    for (int id = 0; id < GT_FIRST_GLOBAL_OPTION; id++)
        if (gt_given(arguments, (gt_option_id)id) && !(command->options & GT_OPTION_BIT(id)))
            return gt_refuse(session, "--%s does not go with '%s'; see 'tunectl help %s'",
                             gt_options[id].name, name, name);
    if (session->local && gt_given(arguments, GT_OPT_SOCKET))
        return gt_refuse(session, "give --socket for a running daemon or --local for a private "
                                  "one, not both");
    if (!session->local && gt_given(arguments, GT_OPT_OPS))
        return gt_refuse(session, "--ops needs --local; a running daemon takes it at its own "
                                  "start, as 'gputuned --ops DIR'");
    if (arguments->word_count > command->max_words)
        return gt_refuse(session, "unexpected '%.80s'; usage: tunectl %s %s",
                         arguments->words[command->max_words], name, command->usage);
    bool op_left_out = strncmp(command->usage, "OP ", 3) == 0 && arguments->word_count > 0 &&
                       strchr(arguments->words[0], '=');
    if (arguments->word_count < command->min_words || op_left_out)
        return gt_refuse(session, "missing %.*s; usage: tunectl %s %s",
                         (int)strcspn(command->usage, " "), command->usage, name, command->usage);
    return GT_EXIT_DONE;
}

static void print_version(gt_session *session, const cJSON *result)
{
    gt_write_wrapped(&session->out, GT_PLAIN, 0, "tunectl %s", gt_json_text(result, "version", ""));
}

static gt_exit show_version(gt_session *session)
{
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(result, "version", GPUTUNE_VERSION);
    gt_show(session, result, print_version);
    cJSON_Delete(result);
    return GT_EXIT_DONE;
}

static gt_exit dispatch(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    bool help = gt_given(arguments, GT_OPT_HELP);
    if (gt_given(arguments, GT_OPT_VERSION))
        return show_version(session);
    if (!arguments->command) {
        gt_print_overview(help ? &session->out : &session->err, gt_commands);
        return help ? GT_EXIT_DONE : GT_EXIT_BAD_INPUT;
    }
    const gt_command *command = gt_command_find(arguments->command, &session->error);
    if (!command)
        return GT_EXIT_BAD_INPUT;
    if (help) {
        gt_print_command_help(&session->out, command);
        return GT_EXIT_DONE;
    }
    gt_exit status = check_usage(session, command);
    return status == GT_EXIT_DONE ? command->run(session) : status;
}

/* Otherwise a pipe or socket could take the number of a closed stream, and get its text. */
static void occupy_closed_streams(void)
{
    int descriptor = 0;
    while (descriptor >= 0 && descriptor <= STDERR_FILENO)
        descriptor = open("/dev/null", O_RDONLY);
    if (descriptor >= 0)
        close(descriptor);
}

int main(int argc, char **argv)
{
    occupy_closed_streams();
    /* One write a line, so that the progress bar does not flicker. */
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    gt_arguments arguments;
    gt_error error = {""};
    bool parsed = gt_arguments_parse(argc, (const char *const *)argv, &arguments, &error);
    gt_session session;
    gt_session_begin(&session, &arguments);
    session.error = error;
    gt_exit status = gt_session_end(&session, parsed ? dispatch(&session) : GT_EXIT_BAD_INPUT);
    gt_arguments_free(&arguments);
    return (int)status;
}
