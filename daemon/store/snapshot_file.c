#include "daemon/store/snapshot_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/util/text.h"

enum { DRAFT_PATH_SIZE = PATH_MAX + 8, READABLE_BY_ALL = 0644 };

static const char *draft_path(const char *path, char out[DRAFT_PATH_SIZE])
{
    snprintf(out, DRAFT_PATH_SIZE, "%s.new", path);
    return out;
}

bool gt_snapshot_file_create(const char *path, size_t size, gt_snapshot_file *file, gt_error *error)
{
    char draft[DRAFT_PATH_SIZE];
    unlink(draft_path(path, draft));
    int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, READABLE_BY_ALL);
    if (fd < 0)
        return gt_fail(error, "cannot create the snapshot %s: %s", draft, strerror(errno));
    /* The folder decides who may read it, not the umask. */
    int cause = fchmod(fd, READABLE_BY_ALL) == 0 ? posix_fallocate(fd, 0, (off_t)size) : errno;
    void *base = cause ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        cause = cause ? cause : errno;
        close(fd);
        unlink(draft);
        return gt_fail(error, "cannot write the snapshot %s: %s", draft, strerror(cause));
    }
    *file = (gt_snapshot_file){.fd = fd, .image = gt_image_start(base, size)};
    return true;
}

void gt_snapshot_file_discard(const char *path, gt_snapshot_file *file)
{
    char draft[DRAFT_PATH_SIZE];
    unlink(draft_path(path, draft));
    gt_snapshot_file_close(file);
}

/* Leaves alone whatever is not a snapshot: readers of that look for a new file anyway. */
static void set_state(int fd, uint64_t state)
{
    uint64_t was;
    if (fd < 0 || pread(fd, &was, sizeof was, 0) != sizeof was)
        return;
    if (was == GT_SNAPSHOT_LIVE || was == GT_SNAPSHOT_REPLACING)
        while (pwrite(fd, &state, sizeof state, 0) < 0 && errno == EINTR)
            continue;
}

static void sync_folder(const char *path)
{
    char copy[PATH_MAX];
    gt_copy(copy, sizeof copy, path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

bool gt_snapshot_file_install(const char *path, const gt_snapshot_file *file,
                              const gt_snapshot_file *previous, gt_error *error)
{
    char draft[DRAFT_PATH_SIZE];
    if (fsync(file->fd) != 0)
        return gt_fail(error, "cannot write the snapshot %s: %s", path, strerror(errno));
    int old = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* Warned first, so that a kill right after the rename cannot strand the old file's readers. */
    set_state(old, GT_SNAPSHOT_REPLACING);
    int cause = rename(draft_path(path, draft), path) == 0 ? 0 : errno;
    set_state(old, cause ? GT_SNAPSHOT_LIVE : GT_SNAPSHOT_SUPERSEDED);
    if (old >= 0)
        close(old);
    if (cause)
        return gt_fail(error, "cannot replace the snapshot %s: %s", path, strerror(cause));
    if (previous->image.base)
        set_state(previous->fd, GT_SNAPSHOT_SUPERSEDED);
    sync_folder(path);
    return true;
}

bool gt_snapshot_file_in_place(const char *path, const gt_snapshot_file *file)
{
    struct stat ours, there;
    return file->image.base && fstat(file->fd, &ours) == 0 && stat(path, &there) == 0 &&
           ours.st_dev == there.st_dev && ours.st_ino == there.st_ino &&
           (size_t)ours.st_size == file->image.size && gt_image_intact(&file->image);
}

uint64_t gt_snapshot_file_generation(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return 0;
    gt_snapshot_header header;
    bool whole = pread(fd, &header, sizeof header, 0) == sizeof header;
    close(fd);
    return whole && header.state == GT_SNAPSHOT_LIVE ? header.generation : 0;
}

void gt_snapshot_file_close(gt_snapshot_file *file)
{
    if (file->image.base) {
        munmap(file->image.base, file->image.size);
        close(file->fd);
    }
    *file = (gt_snapshot_file){0};
}
