/* One table drives dispatch, the checks of the command line, and help. */
#pragma once

#include "client/tunectl/cli/session.h"

enum { GT_ANY_NUMBER = INT_MAX, GT_MAX_EXAMPLES = 4 };

typedef struct {
    const char *name;
    const char *usage; /* the words after the name */
    int min_words, max_words;
    uint64_t options; /* GT_OPTION_BIT of each that it takes, beside the global ones */
    gt_exit (*run)(gt_session *session);
    const char *summary;
    const char *details;
    const char *examples[GT_MAX_EXAMPLES];
} gt_command;

/* Ends with a NULL name. */
extern const gt_command gt_commands[];

/* NULL, with a suggestion in `error`, if there is none. */
const gt_command *gt_command_find(const char *name, gt_error *error);

gt_exit gt_run_backup(gt_session *session);
gt_exit gt_run_bench(gt_session *session);
gt_exit gt_run_cancel(gt_session *session);
gt_exit gt_run_capture(gt_session *session);
gt_exit gt_run_challenge(gt_session *session);
gt_exit gt_run_compare(gt_session *session);
gt_exit gt_run_doctor(gt_session *session);
gt_exit gt_run_export(gt_session *session);
gt_exit gt_run_forget(gt_session *session);
gt_exit gt_run_get(gt_session *session);
gt_exit gt_run_help(gt_session *session);
gt_exit gt_run_history(gt_session *session);
gt_exit gt_run_import(gt_session *session);
gt_exit gt_run_jobs(gt_session *session);
gt_exit gt_run_list(gt_session *session);
gt_exit gt_run_new(gt_session *session);
gt_exit gt_run_op_check(gt_session *session);
gt_exit gt_run_metrics(gt_session *session);
gt_exit gt_run_ops(gt_session *session);
gt_exit gt_run_pause(gt_session *session);
gt_exit gt_run_pin(gt_session *session);
gt_exit gt_run_recheck(gt_session *session);
gt_exit gt_run_regime(gt_session *session);
gt_exit gt_run_report(gt_session *session);
gt_exit gt_run_resume(gt_session *session);
gt_exit gt_run_rollback(gt_session *session);
gt_exit gt_run_status(gt_session *session);
gt_exit gt_run_tune(gt_session *session);
gt_exit gt_run_unpin(gt_session *session);
gt_exit gt_run_watch(gt_session *session);

void gt_print_overview(const gt_screen *screen, const gt_command *commands);
void gt_print_command_help(const gt_screen *screen, const gt_command *command);

/* Calls the method for the words OP AXIS=V..., with `lists` as for gt_axes_parse. */
gt_exit gt_ask_about_shapes(gt_session *session, const char *method, bool lists, gt_printer *print);

/* Waits for the job, with a progress bar on a terminal, and shows its results. */
gt_exit gt_follow_job(gt_session *session, int64_t id);

/* The steps of gt_follow_job. The caller deletes `*job`, which is NULL on failure. */
gt_exit gt_wait_for_job(gt_session *session, int64_t id, cJSON **job);
void gt_print_job(gt_session *session, const cJSON *job);
/* Sets the session's error unless the job is done. */
gt_exit gt_exit_for_job(gt_session *session, const cJSON *job);
