/* An entry is the cubin followed by a checksum, so disassemblers still read it and a file that a
 * crash cut short is never loaded. Entries appear by rename. */
#include "kernels/cuda/cubin_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/util/text.h"

enum { MAX_ENTRY_BYTES = 64 << 20 };

static bool entry_path(char path[PATH_MAX], const char *folder, uint64_t key, const char *suffix)
{
    return snprintf(path, PATH_MAX, "%s/%016" PRIx64 ".cubin%s", folder, key, suffix) < PATH_MAX;
}

static bool read_entry(int file, uint64_t key, gt_cubin *cubin)
{
    struct stat status;
    uint64_t checksum;
    if (fstat(file, &status) != 0 || status.st_size <= (off_t)sizeof checksum ||
        status.st_size > MAX_ENTRY_BYTES)
        return false;
    size_t size = (size_t)status.st_size - sizeof checksum;
    char *bytes = malloc(size);
    if (!bytes || read(file, bytes, size) != (ssize_t)size ||
        read(file, &checksum, sizeof checksum) != sizeof checksum ||
        checksum != gt_hash(key, bytes, size)) {
        free(bytes);
        return false;
    }
    *cubin = (gt_cubin){bytes, size};
    return true;
}

bool gt_cubin_cache_read(const char *folder, uint64_t key, gt_cubin *cubin)
{
    char path[PATH_MAX];
    int file = entry_path(path, folder, key, "") ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool found = read_entry(file, key, cubin);
    close(file);
    return found;
}

void gt_cubin_cache_write(const char *folder, uint64_t key, const gt_cubin *cubin)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!entry_path(path, folder, key, "") || !entry_path(draft, folder, key, ".XXXXXX"))
        return;
    mkdir(folder, 0755);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    uint64_t checksum = gt_hash(key, cubin->bytes, cubin->size);
    bool whole = write(file, cubin->bytes, cubin->size) == (ssize_t)cubin->size &&
                 write(file, &checksum, sizeof checksum) == sizeof checksum &&
                 fchmod(file, 0644) == 0;
    if (close(file) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
}
