/* challenge, and pin --config: a job for an operator's own config. */
#include <string.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"

/* NAME=VALUE words, as `get` prints a config, or an object, as engines' tables hold one. */
static cJSON *read_config(const char *text, gt_error *error)
{
    cJSON *config = text[strspn(text, " \t\r\n")] == '{' ? gt_json_parse(text, strlen(text), error)
                                                         : gt_axes_parse(&text, 1, false, error);
    if (!config)
        gt_error_set(error, "--config takes 'NAME=VALUE ...' or a JSON object: %s", error->message);
    return config;
}

gt_exit gt_run_challenge(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    if (!gt_given(arguments, GT_OPT_CONFIG))
        return gt_refuse(session, "challenge needs --config 'NAME=VALUE ...'");
    cJSON *shapes =
        gt_axes_parse(arguments->words + 1, arguments->word_count - 1, true, &session->error);
    cJSON *config =
        shapes ? read_config(arguments->options[GT_OPT_CONFIG].text, &session->error) : NULL;
    if (!config) {
        cJSON_Delete(shapes);
        return GT_EXIT_BAD_INPUT;
    }
    cJSON *params = gt_op_params(arguments);
    cJSON_AddItemToObject(params, "shapes", shapes);
    cJSON_AddItemToObject(params, "config", config);
    cJSON_AddBoolToObject(params, "pin", strcmp(arguments->command, "pin") == 0);
    cJSON_AddBoolToObject(params, "share", gt_given(arguments, GT_OPT_SHARE));
    cJSON *queued = NULL;
    gt_exit status = gt_call(session, "challenge", params, &queued);
    if (status == GT_EXIT_DONE)
        status = gt_follow_job(session, (int64_t)gt_json_number(queued, "job", 0));
    cJSON_Delete(queued);
    cJSON_Delete(params);
    return status;
}
