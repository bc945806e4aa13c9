#include "daemon/gpus/gpu_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/util.h"

enum { OPEN_FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, READABLE_BY_ALL = 0444 };

static char *lock_path(const char *uuid)
{
    const char *folder = getenv("GPUTUNE_LOCK_DIR");
    if (!folder || !*folder)
        folder = "/dev/shm";
    char *path = gt_format("%s/gputune-%s.lock", folder, uuid);
    /* Older drivers have slashes in a MIG slice's UUID. */
    for (char *slash = path + strlen(folder) + 1; (slash = strchr(slash, '/'));)
        *slash = '-';
    return path;
}

/* In a sticky folder, O_CREAT alone is refused for a file that another user has made. */
static int open_or_make(const char *path)
{
    int fd = open(path, OPEN_FLAGS | O_CREAT | O_EXCL, READABLE_BY_ALL);
    if (fd < 0)
        return errno == EEXIST ? open(path, OPEN_FLAGS) : -1;
    fchmod(fd, READABLE_BY_ALL); /* whatever the umask */
    return fd;
}

static bool held_by_another(int fd, int kind)
{
    return fd >= 0 && flock(fd, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool gt_gpu_lock(const char *uuid, int *lock)
{
    char *path = lock_path(uuid);
    *lock = open_or_make(path);
    if (*lock < 0)
        gt_warn("cannot open %s: %s; set GPUTUNE_LOCK_DIR, or another gputuned may use this GPU at "
                "the same time",
                path, strerror(errno));
    free(path);
    if (!held_by_another(*lock, LOCK_EX))
        return true;
    close(*lock);
    return false;
}

void gt_gpu_unlock(int lock)
{
    if (lock < 0)
        return;
    flock(lock, LOCK_UN); /* a runner that is just being forked has a copy of the descriptor */
    close(lock);
}

bool gt_gpu_locked(const char *uuid)
{
    char *path = lock_path(uuid);
    int fd = open(path, OPEN_FLAGS);
    free(path);
    bool locked = held_by_another(fd, LOCK_SH);
    gt_gpu_unlock(fd);
    return locked;
}
