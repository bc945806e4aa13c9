/* backup: fetches a copy of the database, and gives it its name only once it is whole. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/io/draft.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/format.h"
#include "client/tunectl/view/units.h"
#include "schema/util/base64.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { WAIT_MS = 20 };

static bool check_destination(const char *path, gt_error *error)
{
    struct stat status;
    if (!*gt_base_name(path) || (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return gt_fail(error, "'%s' is not a plain file; name one, such as gputune-backup.db",
                       path);
    char *log = gt_format("%s-wal", path);
    bool in_use = access(log, F_OK) == 0;
    free(log);
    return !in_use ||
           gt_fail(error, "%s is a database in use, as it has a -wal file; name another", path);
}

static bool write_piece(gt_draft *draft, const char *text, int64_t *offset, gt_error *error)
{
    unsigned char *bytes = gt_must(malloc(strlen(text) + 1));
    size_t count = 0;
    bool ok = (gt_base64_decode(text, bytes, &count) && count > 0) ||
              gt_fail(error, "the daemon sent a malformed piece of the backup");
    ok = ok && gt_draft_write(draft, bytes, count, error);
    *offset += (int64_t)count;
    free(bytes);
    return ok;
}

static gt_exit fetch(gt_session *session, gt_draft *draft, int64_t *offset)
{
    cJSON *piece = NULL;
    gt_exit status = gt_call(session, "backup", NULL, &piece);
    int64_t total = -1;
    while (status == GT_EXIT_DONE && (total < 0 || *offset < total)) {
        cJSON *params = gt_must(cJSON_CreateObject());
        cJSON_AddStringToObject(params, "backup", gt_json_text(piece, "backup", ""));
        cJSON_AddItemToObject(params, "offset", gt_must(gt_json_from_int(*offset)));
        cJSON_Delete(piece);
        status = gt_call(session, "backup", params, &piece);
        cJSON_Delete(params);
        if (status != GT_EXIT_DONE)
            break;
        if (!gt_json_int(gt_json_get(piece, "bytes"), &total))
            poll(NULL, 0, WAIT_MS);
        else if (!write_piece(draft, gt_json_text(piece, "data", ""), offset, &session->error))
            status = GT_EXIT_FAILED;
    }
    cJSON_Delete(piece);
    return status;
}

static void print_saved(gt_session *session, const cJSON *saved)
{
    gt_write_wrapped(&session->out, GT_PLAIN, 0, "Saved the database, %s, to %s",
                     gt_byte_size(gt_figure(saved, "bytes")).text, gt_json_text(saved, "file", ""));
}

static gt_exit save(gt_session *session, const char *path, int64_t *bytes)
{
    gt_draft draft;
    if (!check_destination(path, &session->error) || !gt_draft_open(&draft, path, &session->error))
        return GT_EXIT_BAD_INPUT;
    gt_exit status = fetch(session, &draft, bytes);
    /* Again, as a private daemon has opened its database only now. */
    if (status == GT_EXIT_DONE && !check_destination(path, &session->error))
        status = GT_EXIT_BAD_INPUT;
    if (status == GT_EXIT_DONE && !gt_draft_commit(&draft, &session->error))
        status = GT_EXIT_FAILED;
    gt_draft_close(&draft);
    return status;
}

gt_exit gt_run_backup(gt_session *session)
{
    const char *path = session->arguments->words[0];
    int64_t bytes = 0;
    gt_exit status = save(session, path, &bytes);
    if (status != GT_EXIT_DONE)
        return status;
    cJSON *saved = gt_must(cJSON_CreateObject());
    gt_utf8_repair(cJSON_AddStringToObject(saved, "file", path)->valuestring);
    cJSON_AddItemToObject(saved, "bytes", gt_must(gt_json_from_int(bytes)));
    gt_show(session, saved, print_saved);
    cJSON_Delete(saved);
    return status;
}
