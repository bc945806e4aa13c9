#include "kernels/cuda/sources.h"

#include <string.h>

#include "schema/util/text.h"

static const char directive[] = "#include \"";

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void add(const gt_embedded_file *files, const char *name, size_t length,
                gt_included *included)
{
    const gt_embedded_file *file = files;
    while (file->name && (strncmp(file->name, name, length) != 0 || file->name[length]))
        file++;
    for (int i = 0; i < included->count; i++)
        if (included->files[i].name == file->name)
            return;
    /* The compiler is given only these, so it reports one that found no room. */
    if (file->name && included->count < GT_MAX_INCLUDED)
        included->files[included->count++] = *file;
}

void gt_included_find(const gt_embedded_file *files, const char *name, gt_included *included)
{
    included->count = 0;
    add(files, name, strlen(name), included);
    for (int i = 0; i < included->count; i++)
        for (const char *line = included->files[i].text; *line; line = next_line(line))
            if (starts_with(line, directive)) {
                const char *path = line + strlen(directive);
                add(files, path, strcspn(path, "\""), included);
            }
}

/* Leaves out the lines that say where files are. */
static uint64_t hash_content(const char *text)
{
    uint64_t hash = GT_HASH_START;
    for (const char *line = text; *line; line = next_line(line))
        if (!starts_with(line, directive) && !starts_with(line, "#define FOLDER \""))
            hash = gt_hash(hash, line, (size_t)(next_line(line) - line));
    return hash;
}

/* Sums, here and below, since files are listed and included in the order of their names. */
uint64_t gt_included_hash(const gt_included *included)
{
    uint64_t parts[2] = {0};
    for (int i = 0; i < included->count; i++)
        parts[i > 0] += hash_content(included->files[i].text);
    return gt_hash(GT_HASH_START, parts, sizeof parts);
}

uint64_t gt_folder_hash(const gt_embedded_file *files, const char *folder)
{
    uint64_t sum = 0;
    for (const gt_embedded_file *file = files; file->name; file++) {
        const char *suffix = strrchr(file->name, '.');
        if (!starts_with(file->name, folder) || strchr(file->name + strlen(folder), '/') ||
            !suffix || (strcmp(suffix, ".c") != 0 && strcmp(suffix, ".cu") != 0))
            continue;
        gt_included included;
        gt_included_find(files, file->name, &included);
        sum += gt_included_hash(&included);
    }
    return sum;
}
