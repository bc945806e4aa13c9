#include "daemon/node/reserve.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/util.h"

enum { RESERVE_BYTES = 4 << 20, LEAST_STEP = 4096 };

static int open_reserve(const gt_settings *settings, int flags)
{
    if (settings->private)
        return -1;
    char *path = gt_format("%s/reserve", settings->state_dir);
    int fd = open(path, flags | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, 0644);
    free(path);
    return fd;
}

void gt_reserve_spend(const gt_settings *settings)
{
    int fd = open_reserve(settings, O_TRUNC);
    if (fd >= 0)
        close(fd);
}

void gt_reserve_keep(const gt_settings *settings)
{
    int fd = open_reserve(settings, O_CREAT);
    if (fd < 0)
        return;
    off_t size = lseek(fd, 0, SEEK_END);
    for (off_t step = RESERVE_BYTES; step >= LEAST_STEP; step /= 2)
        if (size + step <= RESERVE_BYTES && posix_fallocate(fd, size, step) == 0)
            size += step;
    close(fd);
}
