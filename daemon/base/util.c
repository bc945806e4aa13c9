#include "daemon/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "schema/util/text.h"

enum { MAX_SMALL_FILE = 1 << 20 };

void gt_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    gt_mask_controls(text, "");
    fprintf(stderr, "gputuned: %s\n", text);
    free(text);
}

double gt_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool gt_make_folder(const char *path, gt_error *error)
{
    char *parent = gt_format("%s", path);
    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0755); /* a failure shows in the last step */
        *slash = '/';
    }
    free(parent);
    if (mkdir(path, 0755) == 0)
        return true;
    int cause = errno;
    struct stat info;
    if (stat(path, &info) == 0)
        return S_ISDIR(info.st_mode) || gt_fail(error, "%s exists and is not a folder", path);
    return gt_fail(error, "cannot create the folder %s: %s", path, strerror(cause));
}

static char *read_open_file(int fd, size_t *length, gt_error *error)
{
    struct stat info;
    if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > MAX_SMALL_FILE) {
        gt_error_set(error, "expected a regular file of at most 1 MiB");
        return NULL;
    }
    char *text = gt_alloc((size_t)info.st_size + 1);
    ssize_t got = read(fd, text, (size_t)info.st_size);
    if (got < 0) {
        gt_error_set(error, "cannot be read: %s", strerror(errno));
        free(text);
        return NULL;
    }
    *length = (size_t)got;
    return text;
}

char *gt_read_small_file(const char *path, size_t *length, gt_error *error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for ever. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        gt_error_set(error, "cannot be opened: %s", strerror(errno));
        return NULL;
    }
    char *text = read_open_file(fd, length, error);
    close(fd);
    return text;
}
