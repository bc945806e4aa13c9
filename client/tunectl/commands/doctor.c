/* tunectl doctor: what this user can reach, then what the daemon finds. */
#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/units.h"
#include "schema/checks.h"
#include "schema/snapshot.h"
#include "schema/util/memory.h"

enum { STATUS_WIDTH = 9, TEXT_INDENT = 27, OPEN_FOLDERS = 8 };

/* Returns 0, or the errno for the file that is named by the socket's path and `suffix`. */
static int refusal_of(const char *socket, const char *suffix, int mode)
{
    char *path = gt_format("%s%s", socket, suffix);
    int cause = access(path, mode) == 0 ? 0 : errno;
    free(path);
    return cause;
}

static void check_lookups(const char *socket, cJSON *checks)
{
    int cause = refusal_of(socket, GT_SNAPSHOT_SUFFIX, R_OK);
    if (cause)
        gt_check_add(checks, "lookups", GT_CHECK_FAILED,
                     "give a container the socket's whole folder, not the socket alone. If the "
                     "file was deleted, restart gputuned",
                     "cannot read %s" GT_SNAPSHOT_SUFFIX ": %s", socket, strerror(cause));
    else if ((cause = refusal_of(socket, GT_CACHE_THROUGH_LINK, X_OK)))
        gt_check_add(checks, "lookups", GT_CHECK_WARNING,
                     "let this user into the daemon's cache folder; in a container, mount it at "
                     "the same path",
                     "applications will compile for themselves: cannot read %s" GT_CACHE_SUFFIX
                     ": %s",
                     socket, strerror(cause));
    else
        gt_check_add(checks, "lookups", GT_CHECK_OK, NULL,
                     "this user can read the winners and the compiled kernels");
}

static void check_version(const char *socket, const cJSON *status, cJSON *checks)
{
    const char *version = gt_json_text(status, "version", "");
    bool same = strcmp(version, GPUTUNE_VERSION) == 0;
    gt_check_add(checks, "daemon", same ? GT_CHECK_OK : GT_CHECK_WARNING,
                 "after an upgrade, restart gputuned", "gputuned %s answers at %s%s", version,
                 socket, same ? "" : ", but tunectl is " GPUTUNE_VERSION);
}

/* False if no daemon answers. */
static bool check_daemon(gt_session *session, cJSON *checks, gt_exit *outcome)
{
    cJSON *status = NULL;
    *outcome = gt_call(session, "status", NULL, &status);
    if (!session->handle || session->local) {
        cJSON_Delete(status);
        return true;
    }
    const char *socket = gputune_socket(session->handle);
    if (status) {
        check_version(socket, status, checks);
        check_lookups(socket, checks);
    } else if (refusal_of(socket, "", W_OK) == EACCES) {
        gt_check_add(checks, "daemon", GT_CHECK_FAILED,
                     "join the socket's group, or widen SocketMode= in gputuned.socket or the "
                     "setting socket_mode",
                     "this user may not connect to %s", socket);
    } else {
        gt_check_add(checks, "daemon", GT_CHECK_FAILED,
                     "run 'systemctl restart gputuned', and 'journalctl -u gputuned' if that fails",
                     "%s", session->error.message);
    }
    cJSON_Delete(status);
    return *outcome != GT_EXIT_NO_DAEMON;
}

/* `op` is NULL for the node's checks. */
static gt_exit fetch_checks(gt_session *session, const char *op, cJSON *checks)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    if (op)
        cJSON_AddStringToObject(params, "op", op);
    if (gt_given(session->arguments, GT_OPT_SHARE))
        cJSON_AddTrueToObject(params, "share");
    cJSON *result = NULL;
    gt_exit outcome = gt_call(session, "doctor", params, &result);
    cJSON *found = cJSON_GetObjectItemCaseSensitive(result, "checks");
    for (cJSON *check; (check = cJSON_DetachItemFromArray(found, 0));)
        cJSON_AddItemToArray(checks, check);
    cJSON_Delete(result);
    cJSON_Delete(params);
    return outcome;
}

static gt_exit ask_daemon(gt_session *session, cJSON *checks)
{
    cJSON *params = gt_op_params(session->arguments);
    cJSON *ops = NULL;
    gt_exit outcome = gt_call(session, "ops", params, &ops);
    if (outcome == GT_EXIT_DONE)
        outcome = fetch_checks(session, NULL, checks);
    for (const cJSON *op = ops ? ops->child : NULL; op && outcome == GT_EXIT_DONE; op = op->next) {
        if (gt_text_is(op, "state", "broken"))
            gt_check_add(checks, "manifest", GT_CHECK_FAILED,
                         "correct it, and send gputuned SIGHUP", "%s",
                         gt_json_text(op, "reason", ""));
        else
            outcome = fetch_checks(session, gt_json_text(op, "name", ""), checks);
    }
    cJSON_Delete(ops);
    cJSON_Delete(params);
    return outcome;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

/* So that a node can be checked before its service has ever started. */
static gt_exit ask_private_daemon(gt_session *session, cJSON *checks)
{
    const char *parent = getenv("TMPDIR");
    char *folder = gt_format("%s/gputune-doctor-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder)) {
        gt_error_set(&session->error, "cannot make %s: %s", folder, strerror(errno));
        free(folder);
        return GT_EXIT_FAILED;
    }
    gt_arguments arguments = *session->arguments;
    arguments.options[GT_OPT_LOCAL] = (gt_option_value){.count = 1, .text = folder};
    gt_session private;
    gt_session_begin(&private, &arguments);
    gt_exit outcome = gt_session_end(&private, ask_daemon(&private, checks));
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    free(folder);
    session->error.message[0] = '\0';
    return outcome;
}

static void print_checks(gt_session *session, const cJSON *result)
{
    static const gt_style styles[] = {GT_GOOD, GT_DIM, GT_WARN, GT_BAD};
    const gt_screen *out = &session->out;
    for (const cJSON *check = gt_json_get(result, "checks")->child; check; check = check->next) {
        const char *name = gt_json_text(check, "op", gt_json_text(check, "check", ""));
        const char *fix = gt_json_text(check, "fix", "");
        gt_write(out, styles[gt_check_status_of(check)], "%-*s", STATUS_WIDTH,
                 gt_json_text(check, "status", ""));
        gt_write(out, GT_BOLD, "%-*s ", TEXT_INDENT - STATUS_WIDTH - 1, name);
        gt_write_wrapped(out, GT_PLAIN, TEXT_INDENT, "%s%s%s", gt_json_text(check, "message", ""),
                         *fix ? "\nFix: " : "", fix);
    }
}

static gt_exit count_failures(gt_session *session, const cJSON *checks)
{
    int failed = 0;
    for (const cJSON *check = checks->child; check; check = check->next)
        failed += gt_check_status_of(check) == GT_CHECK_FAILED;
    gt_error_set(&session->error, "%s failed", gt_plural(failed, "check").text);
    return failed ? GT_EXIT_FAILED : GT_EXIT_DONE;
}

gt_exit gt_run_doctor(gt_session *session)
{
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON *checks = gt_must(cJSON_AddArrayToObject(result, "checks"));
    gt_exit outcome;
    bool answers = check_daemon(session, checks, &outcome);
    if (!answers)
        outcome = ask_private_daemon(session, checks);
    else if (outcome == GT_EXIT_DONE)
        outcome = ask_daemon(session, checks);
    if (checks->child && outcome != GT_EXIT_BAD_INPUT)
        gt_show(session, result, print_checks);
    if (outcome == GT_EXIT_DONE)
        outcome = count_failures(session, checks);
    if (!answers && outcome != GT_EXIT_BAD_INPUT) {
        gt_error_set(&session->error, "no daemon answers, so the other checks were made with a "
                                      "private one, as this user");
        outcome = GT_EXIT_NO_DAEMON;
    }
    cJSON_Delete(result);
    return outcome;
}
