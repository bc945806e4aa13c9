#include "daemon/node/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/util.h"
#include "schema/choices.h"
#include "schema/ops/manifest.h"
#include "schema/util/text.h"

static bool read_manifest(gt_entry *entry, const char *path, gt_error *error)
{
    size_t length;
    char *text = gt_read_small_file(path, &length, error);
    entry->op = text ? gt_manifest_parse(text, length, entry->folder, error) : NULL;
    entry->text_hash = text ? gt_hash(GT_HASH_START, text, length) : 0;
    free(text);
    entry->constraints = entry->op ? gt_constraints_compile(entry->op, error) : NULL;
    return entry->constraints != NULL;
}

static bool name_is_free(const gt_catalog *catalog, const char *name, gt_error *error)
{
    const gt_entry *other = gt_catalog_named(catalog, name);
    return !other || !other->op ||
           gt_fail(error, "the name \"%s\" is taken by the op in %s; give this one another", name,
                   other->folder);
}

static void unload(gt_entry *entry)
{
    if (entry->constraints)
        gt_constraints_free(entry->constraints);
    if (entry->op)
        gt_op_free(entry->op);
    entry->constraints = NULL;
    entry->op = NULL;
}

/* Takes `folder`. */
static void add_entry(gt_catalog *catalog, char *folder, const char *path, const char *programs)
{
    gt_entry *entry = gt_alloc(sizeof *entry);
    entry->folder = folder;
    gt_error error;
    if (read_manifest(entry, path, &error) && name_is_free(catalog, entry->op->name, &error)) {
        const gt_op *op = entry->op;
        entry->name = gt_format("%s", op->name);
        if (op->builtin_runner)
            entry->builtin_command[0] =
                gt_format("%s/gputune-%s-runner", programs, op->builtin_runner);
        entry->command = op->builtin_runner ? entry->builtin_command : op->command;
    } else {
        unload(entry);
        entry->name = gt_format("%s", strrchr(folder, '/') + 1);
        entry->broken = gt_format("%s: %s", path, error.message);
        gt_utf8_repair(entry->name);
        gt_utf8_repair(entry->broken);
        gt_warn("%s", entry->broken);
    }
    size_t size = (size_t)(catalog->count + 1) * sizeof(gt_entry *);
    catalog->entries = gt_resize(catalog->entries, size);
    catalog->entries[catalog->count++] = entry;
}

/* True if the folder has a manifest, loaded now or before. */
static bool load_op(gt_catalog *catalog, const char *parent, const char *name, const char *programs)
{
    char *path = gt_format("%s/%s", parent, name);
    char *folder = realpath(path, NULL);
    free(path);
    if (!folder)
        return false;
    path = gt_format("%s/op.json", folder);
    bool found = access(path, F_OK) == 0 || errno == EACCES;
    bool is_new = found;
    for (int i = 0; i < catalog->count; i++)
        is_new &= strcmp(catalog->entries[i]->folder, folder) != 0;
    if (is_new)
        add_entry(catalog, folder, path, programs);
    else
        free(folder);
    free(path);
    return found;
}

static bool load_folder(gt_catalog *catalog, const char *parent, const char *programs)
{
    struct dirent **names;
    int count = scandir(parent, &names, NULL, alphasort);
    if (count < 0)
        return false;
    bool found = false;
    for (int i = 0; i < count; i++) {
        if (names[i]->d_name[0] != '.')
            found |= load_op(catalog, parent, names[i]->d_name, programs);
        free(names[i]);
    }
    free(names);
    /* People also name the op's own folder. */
    if (!found && !load_op(catalog, parent, ".", programs))
        gt_warn("found no op in %s: expected NAME/op.json there", parent);
    return true;
}

bool gt_catalog_load(gt_catalog *catalog, const gt_settings *settings, gt_error *error)
{
    char programs[PATH_MAX];
    size_t size = sizeof programs;
    char *slash = uv_exepath(programs, &size) == 0 ? strrchr(programs, '/') : NULL;
    if (!slash)
        return gt_fail(error, "cannot find the folder of gputuned itself; is /proc mounted?");
    *slash = '\0';
    char *builtin = gt_format("%s/../share/gputune/ops", programs);
    if (!load_folder(catalog, builtin, programs))
        gt_warn("cannot read the built-in ops in %s: %s", builtin, strerror(errno));
    free(builtin);
    for (int i = 0; i < catalog->count; i++)
        catalog->entries[i]->builtin = true;
    for (int i = 0; i < settings->ops_dir_count; i++)
        if (!load_folder(catalog, settings->ops_dirs[i], programs))
            return gt_fail(error, "--ops %s: %s; expected a folder that holds NAME/op.json",
                           settings->ops_dirs[i], strerror(errno));
    return true;
}

static void free_entry(gt_entry *entry)
{
    unload(entry);
    free(entry->name);
    free(entry->folder);
    free(entry->broken);
    free(entry->builtin_command[0]);
    free(entry);
}

void gt_catalog_free(gt_catalog *catalog)
{
    for (int i = 0; i < catalog->count; i++)
        free_entry(catalog->entries[i]);
    for (int i = 0; i < catalog->retired_count; i++)
        free_entry(catalog->retired[i]);
    free(catalog->entries);
    free(catalog->retired);
}

static gt_entry **find_twin(const gt_catalog *catalog, const gt_entry *entry)
{
    for (int i = 0; i < catalog->count; i++) {
        const gt_entry *other = catalog->entries[i];
        if (other->op && entry->op && other->text_hash == entry->text_hash &&
            strcmp(other->folder, entry->folder) == 0)
            return &catalog->entries[i];
    }
    return NULL;
}

void gt_catalog_replace(gt_catalog *catalog, gt_catalog *fresh)
{
    for (int i = 0; i < catalog->count; i++) {
        gt_entry *old = catalog->entries[i];
        gt_entry **twin = find_twin(fresh, old);
        if (twin) {
            free_entry(*twin);
            *twin = old;
            old->hello_failure.message[0] = '\0';
        } else {
            size_t size = (size_t)(catalog->retired_count + 1) * sizeof(gt_entry *);
            catalog->retired = gt_resize(catalog->retired, size);
            catalog->retired[catalog->retired_count++] = old;
        }
    }
    free(catalog->entries);
    catalog->entries = fresh->entries;
    catalog->count = fresh->count;
    *fresh = (gt_catalog){0};
}

gt_entry *gt_catalog_named(const gt_catalog *catalog, const char *name)
{
    gt_entry *found = NULL;
    for (int i = 0; i < catalog->count; i++)
        if (gt_equal_nocase(catalog->entries[i]->name, name) && !(found && found->op))
            found = catalog->entries[i];
    return found;
}

gt_entry *gt_catalog_find(const gt_catalog *catalog, const char *name, gt_error *error)
{
    gt_entry *entry = gt_catalog_named(catalog, name);
    if (entry && entry->op)
        return entry;
    if (entry) {
        gt_error_set(error, "the manifest of %s is broken: %s", entry->name, entry->broken);
        return NULL;
    }
    gt_choices choices = {.typed = name};
    for (int i = 0; i < catalog->count; i++)
        if (catalog->entries[i]->op)
            gt_choices_offer(&choices, catalog->entries[i]->name);
    gt_error_set(error, "unknown op '%.60s'; %s", name, gt_choices_advice(&choices));
    return NULL;
}

/* As the runner's own exec would see it, from the op's folder. Takes `path`. */
static bool executable(const gt_entry *entry, char *path)
{
    char *full = path[0] == '/' ? gt_format("%s", path) : gt_format("%s/%s", entry->folder, path);
    bool found = access(full, X_OK) == 0;
    int cause = errno;
    free(full);
    free(path);
    errno = cause;
    return found;
}

static bool on_path(const gt_entry *entry, const char *program)
{
    const char *path = getenv("PATH");
    for (const char *rest = path ? path : "/usr/local/bin:/bin:/usr/bin"; *rest;) {
        int length = (int)strcspn(rest, ":");
        if (executable(entry, gt_format("%.*s/%s", length, rest, program)))
            return true;
        rest += length + (rest[length] == ':');
    }
    return false;
}

bool gt_entry_has_runner(const gt_entry *entry, gt_error *error)
{
    const char *program = entry->command[0];
    const char *builtin = entry->op->builtin_runner;
    if (!strchr(program, '/'))
        return on_path(entry, program) || gt_fail(error, "its runner %s is not on PATH", program);
    if (executable(entry, gt_format("%s", program)))
        return true;
    if (builtin && strcmp(builtin, "cuda") == 0)
        return gt_fail(error, "%s is missing; build gputune where the CUDA toolkit is installed",
                       program);
    return gt_fail(error, "its runner %s cannot be run in %s: %s", program, entry->folder,
                   strerror(errno));
}
