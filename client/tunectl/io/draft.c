#include "client/tunectl/io/draft.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/io/text_file.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

#define DRAFT_PREFIX ".gputune-"

static bool fail(const gt_draft *draft, gt_error *error)
{
    return gt_fail(error, "%s: %s", draft->path, strerror(errno));
}

static char *beside(const gt_draft *draft, const char *name)
{
    return gt_format("%.*s%s", (int)(gt_base_name(draft->path) - draft->path), draft->path, name);
}

static int open_folder(const gt_draft *draft, int flags)
{
    char *folder = beside(draft, ".");
    int descriptor = open(folder, flags | O_CLOEXEC, 0600);
    free(folder);
    return descriptor;
}

static int open_named(gt_draft *draft)
{
    draft->name = beside(draft, DRAFT_PREFIX "XXXXXX");
    return mkostemp(draft->name, O_CLOEXEC);
}

/* A draft is locked for as long as its writer lives. */
static void remove_if_abandoned(int folder, const char *name)
{
    int descriptor = openat(folder, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        unlinkat(folder, name, 0);
    close(descriptor);
}

void gt_draft_remove_abandoned(const char *path)
{
    static char last[PATH_MAX]; /* an export writes thousands of files into one folder */
    char *name = beside(&(gt_draft){.path = path}, ".");
    DIR *folder = strcmp(name, last) != 0 ? opendir(name) : NULL;
    gt_copy(last, sizeof last, name);
    free(name);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fnmatch(DRAFT_PREFIX "??????", entry->d_name, 0) == 0 &&
            !strchr(entry->d_name + 1, '.'))
            remove_if_abandoned(dirfd(folder), entry->d_name);
    closedir(folder);
}

bool gt_draft_open(gt_draft *draft, const char *path, gt_error *error)
{
    gt_draft_remove_abandoned(path);
    *draft = (gt_draft){.path = path, .descriptor = -1};
    /* Naming a file later takes /proc, and a file system that can, which NFS is not. */
    if (access("/proc/self/fd", X_OK) == 0)
        draft->descriptor = open_folder(draft, O_TMPFILE | O_WRONLY);
    if (draft->descriptor < 0)
        draft->descriptor = open_named(draft);
    if (draft->descriptor >= 0) {
        flock(draft->descriptor, LOCK_EX | LOCK_NB);
        return true;
    }
    fail(draft, error);
    free(draft->name);
    return false;
}

bool gt_draft_write(gt_draft *draft, const void *bytes, size_t count, gt_error *error)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = write(draft->descriptor, (const char *)bytes + done, count - done);
        if (written < 0)
            return fail(draft, error);
        done += (size_t)written;
    }
    return true;
}

static mode_t mode_for(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_mode & 0777;
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* A link cannot replace a file, so it goes by way of a name that is free. */
static bool give_name(gt_draft *draft)
{
    int placeholder = open_named(draft);
    if (placeholder < 0)
        return false;
    close(placeholder);
    unlink(draft->name);
    char own[32];
    snprintf(own, sizeof own, "/proc/self/fd/%d", draft->descriptor);
    return linkat(AT_FDCWD, own, AT_FDCWD, draft->name, AT_SYMLINK_FOLLOW) == 0;
}

bool gt_draft_commit(gt_draft *draft, gt_error *error)
{
    if (fchmod(draft->descriptor, mode_for(draft->path)) != 0 || fsync(draft->descriptor) != 0 ||
        !(draft->name || give_name(draft)) || rename(draft->name, draft->path) != 0)
        return fail(draft, error);
    free(draft->name);
    draft->name = NULL;
    int folder = open_folder(draft, O_RDONLY);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return true;
}

void gt_draft_close(gt_draft *draft)
{
    close(draft->descriptor);
    if (draft->name)
        unlink(draft->name);
    free(draft->name);
}
