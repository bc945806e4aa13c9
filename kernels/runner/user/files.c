#include "kernels/runner/user/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/choices.h"
#include "schema/util/text.h"

bool gt_path_join(char out[PATH_MAX], const char *folder, const char *name)
{
    if (*name == '/' || strcmp(folder, ".") == 0)
        return gt_copy(out, PATH_MAX, name);
    return snprintf(out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static void explain_absence(const char *path, int cause, gt_error *error)
{
    char copy[PATH_MAX];
    gt_copy(copy, sizeof copy, path);
    const char *slash = strrchr(path, '/');
    gt_choices names = {.typed = slash ? slash + 1 : path};
    DIR *folder = cause == ENOENT ? opendir(dirname(copy)) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        gt_choices_offer(&names, entry->d_name);
    if (folder)
        closedir(folder);
    if (*names.nearest)
        gt_error_set(error, "%s: %s; did you mean '%s'?", path, strerror(cause), names.nearest);
    else
        gt_error_set(error, "%s: %s", path, strerror(cause));
}

static char *read_all(int file, size_t size)
{
    char *bytes = malloc(size + 1);
    for (size_t done = 0; bytes && done < size;) {
        errno = EIO;
        ssize_t count = read(file, bytes + done, size - done);
        if (count <= 0) {
            free(bytes);
            return NULL;
        }
        done += (size_t)count;
    }
    if (bytes)
        bytes[size] = '\0';
    return bytes;
}

char *gt_file_read(const char *path, size_t limit_mib, size_t *size, gt_error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        explain_absence(path, errno, error);
        return NULL;
    }
    struct stat status;
    char *bytes = NULL;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        gt_error_set(error, "%s: not a regular file", path);
    else if ((*size = (size_t)status.st_size) > limit_mib << 20)
        gt_error_set(error, "%s: larger than the limit of %zu MiB", path, limit_mib);
    else if (!(bytes = read_all(file, *size)))
        gt_error_set(error, "%s: %s", path, strerror(errno));
    close(file);
    return bytes;
}
