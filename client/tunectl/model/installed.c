#include "client/tunectl/model/installed.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/tunectl/io/programs.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { PYTHON_LIMIT_S = 20 };

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

/* Takes `path`, and returns it if it is a folder. */
static char *if_folder(char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return path;
    free(path);
    return NULL;
}

/* In a checkout, an unpacked wheel or site-packages, or the package itself. */
static char *package_under(const gt_engine *engine, const char *source)
{
    char *package = if_folder(gt_format("%s/python/%s", source, engine->name));
    if (!package)
        package = if_folder(gt_format("%s/%s", source, engine->name));
    return package ? package : if_folder(gt_format("%s", source));
}

/* Nothing is imported, and the working folder is not searched. */
static char *ask_python(const gt_engine *engine, const char *python)
{
    static const char mark[] = "package: ";
    char *script = gt_format("import sys; sys.path = [p for p in sys.path if p]; import "
                             "importlib.util as u, os; print('%s' + "
                             "os.path.dirname(u.find_spec('%s').origin))",
                             mark, engine->name);
    char *inside = if_folder(gt_format("%s", python));
    char *program = gt_format("%s%s", python, inside ? "/bin/python" : "");
    char *output = NULL, *package = NULL;
    int status = 0;
    if (!gt_run_program((const char *[]){program, "-c", script, NULL}, PYTHON_LIMIT_S, &status,
                        &output) &&
        status == 0) {
        const char *found = strstr(output, mark);
        found = found ? found + strlen(mark) : "";
        package = gt_format("%.*s", (int)strcspn(found, "\n"), found);
    }
    free(output);
    free(program);
    free(inside);
    free(script);
    return package;
}

char *gt_engine_locate(const gt_engine *engine)
{
    const char *source = setting(engine->source_variable);
    const char *python = setting(engine->python_variable);
    return source ? package_under(engine, source) : ask_python(engine, python ? python : "python3");
}

bool gt_engine_installed(const gt_engine *engine)
{
    char *package = gt_engine_locate(engine);
    bool found = package != NULL;
    free(package);
    return found;
}

char *gt_engine_shipped_folder(const gt_engine *engine)
{
    char *package = gt_engine_locate(engine);
    char *folder = NULL;
    for (size_t i = 0; package && *package && !folder && i < GT_COUNT(engine->shipped_folders); i++)
        if (engine->shipped_folders[i])
            folder = if_folder(gt_format("%s/%s", package, engine->shipped_folders[i]));
    free(package);
    return folder;
}
