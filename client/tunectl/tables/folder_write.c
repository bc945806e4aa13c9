#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/io/draft.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/folder.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { LOCK_TRIES = 600, LOCK_PAUSE_US = 50000, HASH_SIZE = 17 };

/* Not .json, so that nothing that lists the tables takes it for one. */
static const char side_suffix[] = ".gputune";

static bool fail_on(const char *path, gt_error *error)
{
    return gt_fail(error, "%s: %s", path, strerror(errno));
}

/* Creates each folder of `path` that a slash follows. */
static bool make_parents(const char *path, gt_error *error)
{
    bool ok = true;
    for (const char *slash = path; ok && (slash = strchr(slash + 1, '/'));) {
        char *folder = gt_format("%.*s", (int)(slash - path), path);
        ok = mkdir(folder, 0777) == 0 || errno == EEXIST || fail_on(folder, error);
        free(folder);
    }
    return ok;
}

int gt_folder_lock(const char *folder, gt_error *error)
{
    char *inside = gt_format("%s/", folder);
    bool made = make_parents(inside, error);
    free(inside);
    int descriptor = made ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (made && descriptor < 0)
        fail_on(folder, error);
    for (int tries = 0; descriptor >= 0; tries++) {
        /* Some network file systems cannot lock a folder. Each file is still atomic there. */
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return descriptor;
        if (tries == LOCK_TRIES) {
            gt_error_set(error, "%s: another export has held the folder for %d s", folder,
                         LOCK_TRIES * LOCK_PAUSE_US / 1000000);
            close(descriptor);
            break;
        }
        usleep(LOCK_PAUSE_US);
    }
    return -1;
}

bool gt_replace_file(const char *path, const char *text, gt_error *error)
{
    gt_draft draft;
    if (!gt_draft_open(&draft, path, error))
        return false;
    bool ok = gt_draft_write(&draft, text, strlen(text), error) && gt_draft_commit(&draft, error);
    gt_draft_close(&draft);
    return ok;
}

static void print_hash(uint64_t hash, char out[HASH_SIZE])
{
    snprintf(out, HASH_SIZE, "%016" PRIx64, hash);
}

/* "" if there is no such file. */
static bool hash_file(const char *path, char out[HASH_SIZE], gt_error *error)
{
    struct stat status;
    out[0] = '\0';
    if (lstat(path, &status) != 0 && errno == ENOENT)
        return true;
    if (stat(path, &status) != 0)
        return fail_on(path, error);
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)GT_IMPORT_MAX_MIB << 20)
        return gt_fail(error, "%s: not a plain file of at most %d MiB", path, GT_IMPORT_MAX_MIB);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_on(path, error);
    uint64_t hash = GT_HASH_START;
    char block[4096];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        hash = gt_hash(hash, block, size);
    bool ok = !ferror(file) || fail_on(path, error);
    fclose(file);
    print_hash(hash, out);
    return ok;
}

static bool merge_existing(const char *path, const gt_file_format *format, gt_output *output,
                           gt_error *error)
{
    gt_json_file existing;
    bool ok = gt_json_file_read(path, GT_IMPORT_MAX_MIB, &existing, error) &&
              format->merge(&existing, output, error);
    gt_json_file_free(&existing);
    return ok ||
           gt_fail(error, "%s; it is left as it is, so mend it or move it away", error->message);
}

/* `objection` says why a file of ours must stay, or is "". */
static bool we_wrote(const char *side_path, const char *hash, const gt_file_format *format,
                     const gt_output *output, gt_error *objection)
{
    gt_json_file side;
    gt_error ignored;
    gt_json_file_read(side_path, GT_IMPORT_MAX_MIB, &side, &ignored);
    bool ours = gt_text_is(side.root, "hash", hash) || gt_text_is(side.root, "replaces", hash);
    if (ours && format->may_replace)
        format->may_replace(gt_json_get(side.root, "rows"), output, objection);
    gt_json_file_free(&side);
    return ours;
}

/* `replaces` is the hash of the table that is still there, or "". */
static bool write_side(const char *side_path, const gt_output *output, const char *hash,
                       const char *replaces, gt_error *error)
{
    cJSON *side = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(side, "written_by", "gputune " GPUTUNE_VERSION);
    cJSON_AddStringToObject(side, "hash", hash);
    if (*replaces)
        cJSON_AddStringToObject(side, "replaces", replaces);
    gt_json_set(side, "rows", gt_json_copy(output->side));
    char *text = gt_json_pretty(side, 2);
    bool ok = gt_replace_file(side_path, text, error);
    free(text);
    cJSON_Delete(side);
    return ok;
}

/* The side file claims both tables while one replaces the other, in case we die in between. */
static bool write_claimed(const char *path, const char *text, const gt_file_format *format,
                          const gt_output *output, const char *old, const char *hash, bool force,
                          gt_error *error)
{
    char *side_path = gt_format("%s%s", path, side_suffix);
    gt_error objection = {""};
    bool ours = *old && we_wrote(side_path, old, format, output, &objection);
    bool ok = true;
    if (*objection.message && !force)
        ok = gt_fail(error, "%s: %s; export to another folder, or add --force to overwrite it",
                     path, objection.message);
    else if (strcmp(old, hash) == 0)
        ok = !(ours || force) || write_side(side_path, output, hash, "", error);
    else if (*old && !ours && !force)
        ok = gt_fail(error,
                     "%s: gputune did not write this file, or it has been edited since; add "
                     "--force to overwrite it, or export to another folder",
                     path);
    else
        ok = write_side(side_path, output, hash, ours ? old : "", error) &&
             gt_replace_file(path, text, error) &&
             (!ours || write_side(side_path, output, hash, "", error));
    free(side_path);
    return ok;
}

static bool write_text(const char *path, const gt_file_format *format, const gt_output *output,
                       const char *old, bool force, bool *changed, gt_error *error)
{
    char *text = gt_json_pretty(output->content, format->indent);
    char hash[HASH_SIZE];
    print_hash(gt_hash(GT_HASH_START, text, strlen(text)), hash);
    *changed = strcmp(old, hash) != 0;
    bool ok = true;
    if (output->side)
        ok = write_claimed(path, text, format, output, old, hash, force, error);
    else if (*changed && *old && !format->merge && !force)
        ok = gt_fail(error, "%s: the file has been edited; add --force to overwrite it", path);
    else if (*changed)
        ok = gt_replace_file(path, text, error);
    free(text);
    return ok;
}

bool gt_folder_write(const char *folder, const gt_file_format *format, gt_output *output,
                     bool force, bool *changed, gt_error *error)
{
    char *path = gt_format("%s%s%s", folder, *gt_base_name(folder) ? "/" : "", output->path);
    gt_draft_remove_abandoned(path);
    char old[HASH_SIZE];
    bool ok = make_parents(path, error) && hash_file(path, old, error) &&
              (!*old || !format->merge || merge_existing(path, format, output, error)) &&
              write_text(path, format, output, old, force, changed, error);
    free(path);
    return ok;
}
