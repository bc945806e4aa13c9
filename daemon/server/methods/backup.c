/* backup: copies the database to a file without a name, which the client then fetches in pieces.
 * So the daemon never learns where the backup goes. */
#include "daemon/server/methods/methods.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/store/copy.h"
#include "schema/util/base64.h"

enum { PIECE_BYTES = 384 << 10, LIFE_S = 60, ID_BYTES = 12 };

typedef struct gt_backup {
    gt_backups *all;
    const gt_node *node;
    int slot;
    char id[GT_BASE64_SIZE(ID_BYTES)];
    uv_timer_t expiry;
    uv_work_t copying;
    bool copied; /* until then the rest is the copying thread's */
    int fd;      /* negative if it failed */
    int64_t bytes;
    gt_error error;
    int readers;
    bool released;
} backup;

typedef struct {
    backup *from;
    int64_t offset;
} backup_piece;

static char *draft_path(const gt_node *node, int slot, const char *suffix)
{
    return gt_format("%s/backup-%d.tmp%s", node->settings.state_dir, slot, suffix);
}

static void remove_draft(const gt_node *node, int slot)
{
    for (int journal = 0; journal < 2; journal++) {
        char *path = draft_path(node, slot, journal ? "-journal" : "");
        unlink(path);
        free(path);
    }
}

void gt_backups_clean(const gt_node *node)
{
    for (int slot = 0; slot < GT_MAX_BACKUPS; slot++)
        remove_draft(node, slot);
}

static void free_backup(uv_handle_t *expiry)
{
    backup *copy = expiry->data;
    if (copy->fd >= 0)
        close(copy->fd);
    free(copy);
}

static void free_if_unused(backup *copy)
{
    if (!copy->released || !copy->copied || copy->readers > 0)
        return;
    copy->all->slots[copy->slot] = NULL;
    uv_close((uv_handle_t *)&copy->expiry, free_backup);
}

static void release(backup *copy)
{
    copy->released = true;
    free_if_unused(copy);
}

static void on_expiry(uv_timer_t *expiry)
{
    release(expiry->data);
}

static void keep_alive(backup *copy)
{
    uv_timer_start(&copy->expiry, on_expiry, (uint64_t)LIFE_S * 1000, 0);
}

void gt_backups_stop(gt_backups *backups)
{
    backups->stopping = true;
    for (int slot = 0; slot < GT_MAX_BACKUPS; slot++)
        if (backups->slots[slot])
            release(backups->slots[slot]);
}

static void make_copy(uv_work_t *work)
{
    backup *copy = work->data;
    char *path = draft_path(copy->node, copy->slot, "");
    if (gt_store_copy(copy->node->database, path, &copy->all->stopping, &copy->error)) {
        copy->fd = open(path, O_RDONLY | O_CLOEXEC);
        if (copy->fd >= 0)
            copy->bytes = lseek(copy->fd, 0, SEEK_END);
        else
            gt_error_set(&copy->error, "%s: %s", path, strerror(errno));
    }
    remove_draft(copy->node, copy->slot);
    free(path);
}

static void on_copied(uv_work_t *work, int status)
{
    (void)status;
    backup *copy = work->data;
    copy->copied = true;
    free_if_unused(copy);
}

static void describe(gt_request *request, const backup *copy, bool ready, const char *data)
{
    request->result = cJSON_CreateObject();
    gt_put_text(request->result, "backup", copy->id);
    gt_put_figure(request->result, "bytes", ready ? (double)copy->bytes : 0, ready);
    cJSON_AddStringToObject(request->result, "data", data);
}

static bool begin(gt_request *request)
{
    gt_backups *all = &request->server->backups;
    int slot = 0;
    while (slot < GT_MAX_BACKUPS && all->slots[slot])
        slot++;
    if (slot == GT_MAX_BACKUPS)
        return gt_fail(&request->error, "%d backups are under way; try again in %d s",
                       GT_MAX_BACKUPS, LIFE_S);
    /* Random, so that pieces of two daemons' copies can never be joined. */
    unsigned char id[ID_BYTES];
    if (uv_random(NULL, NULL, id, sizeof id, 0, NULL) != 0)
        return gt_fail(&request->error, "the system gives no random numbers");
    backup *copy = all->slots[slot] = gt_alloc(sizeof *copy);
    *copy = (backup){.all = all, .node = request->node, .slot = slot, .fd = -1};
    gt_base64_encode(id, sizeof id, copy->id);
    uv_timer_init(&request->node->loop, &copy->expiry);
    copy->expiry.data = copy->copying.data = copy;
    keep_alive(copy);
    uv_queue_work(&request->node->loop, &copy->copying, make_copy, on_copied);
    describe(request, copy, false, "");
    return true;
}

static void read_piece(void *data)
{
    gt_request *request = data;
    const backup_piece *wanted = request->extra;
    unsigned char *bytes = gt_alloc(PIECE_BYTES);
    char *text = gt_alloc(GT_BASE64_SIZE(PIECE_BYTES));
    ssize_t count = pread(wanted->from->fd, bytes, PIECE_BYTES, wanted->offset);
    if (count < 0) {
        gt_error_set(&request->error, "cannot read the backup: %s", strerror(errno));
    } else {
        gt_base64_encode(bytes, (size_t)count, text);
        describe(request, wanted->from, true, text);
    }
    free(text);
    free(bytes);
}

static void send_piece(void *data)
{
    gt_request *request = data;
    backup_piece *wanted = request->extra;
    backup *copy = wanted->from;
    copy->readers--;
    copy->released |= wanted->offset + PIECE_BYTES >= copy->bytes;
    free_if_unused(copy);
    free(wanted);
    gt_request_finish(request);
}

static backup *find(const gt_backups *all, const char *id)
{
    for (int slot = 0; slot < GT_MAX_BACKUPS; slot++)
        if (all->slots[slot] && !all->slots[slot]->released &&
            strcmp(all->slots[slot]->id, id) == 0)
            return all->slots[slot];
    return NULL;
}

/* False if the request can be finished at once. */
static bool start_reading(gt_request *request, backup *copy)
{
    if (!copy)
        return gt_fail(&request->error,
                       "that backup is unknown, finished or unused for %d s; start again", LIFE_S);
    keep_alive(copy);
    if (!copy->copied) {
        describe(request, copy, false, "");
        return false;
    }
    if (copy->fd < 0) {
        gt_error_set(&request->error, "the backup failed: %s", copy->error.message);
        release(copy);
        return false;
    }
    int64_t offset = 0;
    if (!gt_param_int(request, "offset", 0, copy->bytes - 1, &offset))
        return false;
    backup_piece *wanted = request->extra = gt_alloc(sizeof *wanted);
    *wanted = (backup_piece){copy, offset};
    copy->readers++;
    gt_request_offload(request, read_piece, send_piece);
    return true;
}

void gt_method_backup(void *data)
{
    gt_request *request = data;
    const char *id = gt_json_text(request->params, "backup", NULL);
    if (!id)
        begin(request);
    else if (start_reading(request, find(&request->server->backups, id)))
        return;
    gt_request_finish(request);
}
