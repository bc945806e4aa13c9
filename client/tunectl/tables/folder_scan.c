#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/tunectl/tables/folder.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

typedef struct {
    cJSON *paths;
    int seen;
    gt_error *error;
} scan;

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool is_json(const char *path)
{
    const char *name = gt_base_name(path);
    const char *last = NULL;
    for (const char *at = name; (at = strcasestr(at, ".json")); at++)
        last = at;
    /* Notepad adds .txt. */
    return last && (gt_equal_nocase(last, ".json") || gt_equal_nocase(last, ".json.txt"));
}

static bool scan_folder(scan *self, const char *folder);

static bool scan_entry(scan *self, const char *path)
{
    if (++self->seen > GT_FOLDER_MAX_ENTRIES)
        return gt_fail(self->error, "more than %d files to look through; name a smaller folder",
                       GT_FOLDER_MAX_ENTRIES);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return scan_folder(self, path);
    /* A broken link is listed, so that reading it says what is wrong. */
    if (is_json(path) && (stat(path, &status) != 0 || S_ISREG(status.st_mode)))
        cJSON_AddItemToArray(self->paths, gt_must(cJSON_CreateString(path)));
    return true;
}

static bool scan_folder(scan *self, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, alphasort);
    bool ok = count >= 0 || gt_fail(self->error, "%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        char *path =
            gt_format("%s%s%s", folder, *gt_base_name(folder) ? "/" : "", entries[i]->d_name);
        ok = ok && scan_entry(self, path);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

bool gt_folder_scan(const char *folder, cJSON *paths, gt_error *error)
{
    return scan_folder(&(scan){.paths = paths, .error = error}, folder);
}
