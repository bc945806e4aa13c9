#include "client/lib/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const gt_snapshot_header blank_header;
static const gt_snapshot_view no_snapshot = {(const unsigned char *)&blank_header,
                                             sizeof blank_header};

static bool try_lock(gt_mapping *mapping)
{
    pid_t self = getpid();
    pid_t owner = mapping->owner;
    return owner != self && atomic_compare_exchange_strong(&mapping->owner, &owner, self);
}

/* The holder makes only a few system calls. */
static void lock(gt_mapping *mapping)
{
    while (!try_lock(mapping))
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

static void unlock(gt_mapping *mapping)
{
    mapping->owner = 0;
}

/* Lets go of a view's file while its addresses stay readable. */
static bool blank_out(const gt_snapshot_view *view)
{
    return mmap((void *)view->base, view->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0) != MAP_FAILED;
}

/* The index into a row of `views` for this file, or -1 if it is no snapshot. */
static int size_class(int fd, const struct stat *file)
{
    gt_snapshot_header header;
    if (!S_ISREG(file->st_mode) || pread(fd, &header, sizeof header, 0) != sizeof header ||
        !gt_state_known(header.state) || header.size != (uint64_t)file->st_size)
        return -1;
    for (int i = 0; i < GT_VIEW_SIZES; i++)
        if (header.size == UINT64_C(1) << (GT_SNAPSHOT_MIN_LOG2 + i))
            return i;
    return -1;
}

static bool map_file(gt_snapshot_view *view, int fd, size_t size)
{
    int flags = MAP_SHARED | (view->base ? MAP_FIXED : 0);
    void *base = mmap((void *)view->base, size, PROT_READ, flags, fd, 0);
    if (base == MAP_FAILED) {
        if (view->base)
            blank_out(view);
        return false;
    }
    if (!view->base) {
        view->size = size;
        view->base = base;
    }
    return true;
}

static bool switch_to(gt_mapping *mapping, int fd, const struct stat *file)
{
    uint32_t next = mapping->epoch + 1;
    const gt_snapshot_view *view = &no_snapshot;
    int index = size_class(fd, file);
    if (index >= 0) {
        gt_snapshot_view *room = &mapping->views[next & 1][index];
        if (!map_file(room, fd, (size_t)file->st_size))
            return false;
        view = room;
    } else if (mapping->current[mapping->epoch & 1] == &no_snapshot) {
        return false;
    }
    const gt_snapshot_view *before_last = atomic_exchange(&mapping->current[next & 1], view);
    mapping->epoch = next;
    if (before_last != view && before_last != &no_snapshot)
        blank_out(before_last);
    mapping->device = file->st_dev;
    mapping->inode = index >= 0 ? file->st_ino : 0;
    return true;
}

static bool follow_path(gt_mapping *mapping)
{
    struct stat file;
    if (stat(mapping->path, &file) != 0 ||
        (mapping->inode && file.st_ino == mapping->inode && file.st_dev == mapping->device))
        return false;
    int fd = open(mapping->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool switched = fstat(fd, &file) == 0 && switch_to(mapping, fd, &file);
    close(fd);
    return switched;
}

/* Needs the lock. */
static bool check(gt_mapping *mapping)
{
    if (mapping->frozen_at != GT_NOT_FROZEN)
        return false;
    int callers_errno = errno;
    /* Read first: news that comes while we look must still count as news. */
    uint64_t state = gt_reading_start(mapping).state;
    bool switched = follow_path(mapping);
    mapping->checked_state = switched ? GT_SNAPSHOT_LIVE : state;
    mapping->checked_second = time(NULL);
    errno = callers_errno;
    return switched;
}

void gt_mapping_refresh(gt_mapping *mapping)
{
    lock(mapping);
    check(mapping);
    unlock(mapping);
}

bool gt_mapping_poll(gt_mapping *mapping, uint64_t state)
{
    bool news = state == GT_SNAPSHOT_SUPERSEDED && mapping->checked_state != state;
    /* time() is the cheapest clock, and needs no system call. */
    if (mapping->frozen_at != GT_NOT_FROZEN || (!news && mapping->checked_second == time(NULL)) ||
        !try_lock(mapping))
        return false;
    bool switched = check(mapping);
    unlock(mapping);
    return switched;
}

void gt_mapping_start(gt_mapping *mapping)
{
    mapping->current[0] = &no_snapshot;
    mapping->current[1] = &no_snapshot;
    mapping->frozen_at = GT_NOT_FROZEN;
    check(mapping);
}

void gt_mapping_close(gt_mapping *mapping)
{
    for (int side = 0; side < 2; side++)
        for (const gt_snapshot_view *view = mapping->views[side];
             view < mapping->views[side] + GT_VIEW_SIZES; view++)
            if (view->base)
                munmap((void *)view->base, view->size);
}

void gt_mapping_freeze(gt_mapping *mapping)
{
    lock(mapping);
    check(mapping);
    mapping->frozen_at = gt_reading_start(mapping).generation;
    unlock(mapping);
}

void gt_mapping_thaw(gt_mapping *mapping)
{
    lock(mapping);
    mapping->frozen_at = GT_NOT_FROZEN;
    check(mapping);
    unlock(mapping);
}
