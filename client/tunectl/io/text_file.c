#include "client/tunectl/io/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/decode.h"
#include "schema/util/memory.h"

static bool is_workbook(const char *bytes, size_t size)
{
    return size >= 4 &&
           (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, "\xd0\xcf\x11\xe0", 4) == 0);
}

static char *read_stream(FILE *file, size_t limit_mib, gt_error *error)
{
    size_t limit = limit_mib << 20;
    char *bytes = gt_must(malloc(limit + 1));
    size_t size = fread(bytes, 1, limit + 1, file);
    char *text = NULL;
    if (ferror(file))
        gt_error_set(error, "%s", strerror(errno));
    else if (is_workbook(bytes, size))
        gt_error_set(error, "this is a workbook or an archive, not text; save the sheet as CSV");
    else if (size > limit)
        gt_error_set(error, "larger than the limit of %zu MiB", limit_mib);
    else
        text = gt_decode_text(bytes, size, NULL, error);
    free(bytes);
    return text;
}

char *gt_read_text_file(const char *path, size_t limit_mib, gt_error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!file) {
        gt_error_set(error, "%s: %s", path, strerror(errno));
        return NULL;
    }
    char *text = read_stream(file, limit_mib, error);
    if (!text)
        gt_error_set(error, "%s: %s", path, error->message);
    if (file != stdin)
        fclose(file);
    return text;
}

const char *gt_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
