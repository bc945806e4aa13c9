/* Finds a config.json as the Hugging Face libraries would, but never downloads one. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/io/text_file.h"
#include "client/tunectl/model/model.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static char *cache_folder(void)
{
    static const char *const places[][2] = {{"HF_HUB_CACHE", ""},
                                            {"HUGGINGFACE_HUB_CACHE", ""},
                                            {"HF_HOME", "/hub"},
                                            {"XDG_CACHE_HOME", "/huggingface/hub"},
                                            {"HOME", "/.cache/huggingface/hub"}};
    for (size_t i = 0; i < GT_COUNT(places); i++) {
        const char *base = getenv(places[i][0]);
        if (base && *base)
            return gt_format("%s%s", base, places[i][1]);
    }
    return gt_format(".cache/huggingface/hub");
}

/* Takes `path`, and returns it only if it exists. */
static char *if_present(char *path)
{
    if (access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *only_snapshot(const char *repository)
{
    char *pattern = gt_format("%s/snapshots/*/config.json", repository);
    glob_t found = {0};
    char *path = NULL;
    if (glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1)
        path = gt_format("%s", found.gl_pathv[0]);
    globfree(&found);
    free(pattern);
    return path;
}

/* `revision` is a branch, a tag, a commit or NULL. */
static char *in_repository(const char *repository, const char *revision)
{
    const char *wanted = revision ? revision : "main";
    char *ref = gt_format("%s/refs/%s", repository, wanted);
    gt_error ignored;
    char *commit = gt_read_text_file(ref, 1, &ignored);
    if (commit)
        commit[strcspn(commit, " \n")] = '\0';
    char *path =
        if_present(gt_format("%s/snapshots/%s/config.json", repository, commit ? commit : wanted));
    free(commit);
    free(ref);
    return path || revision ? path : only_snapshot(repository);
}

static char *in_cache(const char *name, gt_error *error)
{
    char *cache = cache_folder();
    char *repository = gt_format("%s/models", cache);
    char *words = gt_format("%s", name);
    char *revision = words;
    char *rest = strsep(&revision, "@");
    while (rest)
        gt_extend(&repository, "--", "%s", strsep(&rest, "/"));
    char *path = in_repository(repository, revision);
    if (!path)
        gt_error_set(error,
                     "--model %s: no such file or folder, and no such model in the Hugging Face "
                     "cache at %s; give a config.json, or fetch it with 'hf download NAME "
                     "config.json'",
                     name, cache);
    free(words);
    free(repository);
    free(cache);
    return path;
}

char *gt_model_locate(const char *name, gt_error *error)
{
    struct stat status;
    if (strcmp(name, "-") == 0)
        return gt_format("-");
    if (stat(name, &status) != 0)
        return in_cache(name, error);
    if (!S_ISDIR(status.st_mode))
        return gt_format("%s", name);
    char *path = if_present(gt_format("%s/config.json", name));
    if (!path)
        path = in_repository(name, NULL);
    if (!path)
        gt_error_set(error, "--model %s: the folder has no config.json", name);
    return path;
}
