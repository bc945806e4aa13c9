#include "daemon/base/settings.h"

#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "schema/choices.h"
#include "schema/util/decode.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum { DEFAULT_MAX_WORKERS = 32, MILLION = 1000000 };

typedef struct {
    const char *name;
    size_t offset;
    int least, standard, most;
} count_setting;

#define AT(member) offsetof(gt_settings, member)

static const count_setting COUNTS[] = {
    {"compile_workers", AT(compile_workers), 0, 0, GT_MAX_COMPILE_WORKERS},
    {"max_pending_jobs", AT(max_pending_jobs), 1, 1024, 65536},
    {"max_requested_shapes", AT(max_requested_shapes), 0, 1024, MILLION},
    {"request_budget", AT(request_budget_s), 0, 30, 86400},
    {"max_user_jobs", AT(max_user_jobs), 0, 64, 65536},
    {"max_user_shapes", AT(max_user_shapes), 0, 4096, MILLION},
    {"max_connections", AT(max_connections), 16, 4096, 65536},
    {"stall_timeout", AT(stall_timeout_s), 1, 60, 86400},
    {"idle_memory_wait", AT(idle_memory_wait_s), 1, 10, 1000 * MILLION},
    {"max_trials", AT(max_trials), 0, 2 * MILLION, 1000 * MILLION},
    {"max_finished_jobs", AT(max_finished_jobs), 0, 10000, 1000 * MILLION},
    {"max_logs_mib", AT(max_logs_mib), 0, 256, 1000 * MILLION},
    {"max_cache_mib", AT(max_cache_mib), 0, 4096, 1000 * MILLION},
};

static int *count_in(gt_settings *settings, const count_setting *count)
{
    return (int *)((char *)settings + count->offset);
}

const char gt_usage[] =
    "Usage: gputuned [OPTION]...\n"
    "Tunes GPU kernels and serves the winning configs. Talk to it with tunectl.\n"
    "\n"
    "  --state-dir DIR  database, compile cache and logs (/var/lib/gputune)\n"
    "  --socket PATH    where to listen (GPUTUNE_SOCKET, or /run/gputune/socket)\n"
    "  --ops DIR        also load DIR/*/op.json; may be repeated\n"
    "  --gpus LIST      indexes or UUIDs, or none (CUDA_VISIBLE_DEVICES, or all)\n"
    "  --config FILE    a JSON object of settings, which flags override\n"
    "  --private        serve one parent process, as for tunectl --local\n"
    "  --help, --version\n"
    "\n"
    "Without root:\n"
    "  export GPUTUNE_SOCKET=$HOME/.gputune/socket\n"
    "  gputuned --state-dir ~/.gputune &\n";

static const struct option FLAGS[] = {
    {"state-dir", required_argument, NULL, 'd'},
    {"socket", required_argument, NULL, 's'},
    {"ops", required_argument, NULL, 'o'},
    {"gpus", required_argument, NULL, 'g'},
    {"config", required_argument, NULL, 'c'},
    {"private", no_argument, NULL, 'p'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

static bool set_path(char out[PATH_MAX], const char *name, const char *path, gt_error *error)
{
    return (path && *path && gt_copy(out, PATH_MAX, path)) ||
           gt_fail(error, "%s must be a path of 1 to %d bytes", name, PATH_MAX - 1);
}

static bool add_ops_dir(gt_settings *settings, const char *path, gt_error *error)
{
    if (!path || !*path || settings->ops_dir_count == GT_MAX_OPS_DIRS)
        return gt_fail(error, "ops takes up to %d paths of folders", GT_MAX_OPS_DIRS);
    settings->ops_dirs[settings->ops_dir_count++] = gt_format("%s", path);
    return true;
}

static bool set_gpus(gt_settings *settings, const char *list, gt_error *error)
{
    if (!list)
        return gt_fail(error, "gpus must be a string such as \"0,1\"");
    free(settings->gpus);
    settings->gpus = gt_format("%s", list);
    return true;
}

static bool set_count(int *out, const cJSON *item, int least, int most, gt_error *error)
{
    int64_t value;
    if (!gt_json_int(item, &value) || value < least || value > most)
        return gt_fail(error, "%s must be an integer from %d to %d", item->string, least, most);
    *out = (int)value;
    return true;
}

static bool set_request_share(gt_settings *settings, const char *text, gt_error *error)
{
    static const char *const names[] = {"askers", "always", "never"};
    for (size_t i = 0; text && i < GT_COUNT(names); i++) {
        settings->request_share = (gt_request_share)i;
        if (strcmp(text, names[i]) == 0)
            return true;
    }
    return gt_fail(error, "request_share must be \"askers\", \"always\" or \"never\"");
}

static bool set_socket_mode(gt_settings *settings, const char *text, gt_error *error)
{
    if (!text || strlen(text) < 3 || text[strspn(text, "01234567")] ||
        strtoul(text, NULL, 8) > 0777)
        return gt_fail(error, "socket_mode must be a string of octal digits such as \"0660\"");
    settings->socket_mode = (mode_t)strtoul(text, NULL, 8);
    return true;
}

static bool refuse_unknown(const char *name, gt_error *error)
{
    static const char *const others[] = {"state_dir", "socket",     "ops",         "gpus",
                                         "operators", "trust_root", "socket_mode", "request_share"};
    gt_choices choices = {.typed = name};
    for (size_t i = 0; i < GT_COUNT(others); i++)
        gt_choices_offer(&choices, others[i]);
    for (size_t i = 0; i < GT_COUNT(COUNTS); i++)
        gt_choices_offer(&choices, COUNTS[i].name);
    return gt_fail(error, "unknown setting \"%.60s\"; %s", name, gt_choices_advice(&choices));
}

static bool apply_setting(gt_settings *settings, const cJSON *item, gt_error *error)
{
    const char *name = item->string;
    const char *text = cJSON_GetStringValue(item);
    if (strcmp(name, "state_dir") == 0)
        return set_path(settings->state_dir, name, text, error);
    if (strcmp(name, "socket") == 0)
        return set_path(settings->socket, name, text, error);
    if (strcmp(name, "gpus") == 0)
        return set_gpus(settings, text, error);
    for (const count_setting *count = COUNTS; count < COUNTS + GT_COUNT(COUNTS); count++)
        if (strcmp(name, count->name) == 0)
            return set_count(count_in(settings, count), item, count->least, count->most, error);
    if (strcmp(name, "operators") == 0)
        return gt_operators_add(&settings->operators, item, error);
    if (strcmp(name, "trust_root") == 0) {
        settings->operators.distrust_root = cJSON_IsFalse(item);
        return cJSON_IsBool(item) || gt_fail(error, "trust_root must be true or false");
    }
    if (strcmp(name, "socket_mode") == 0)
        return set_socket_mode(settings, text, error);
    if (strcmp(name, "request_share") == 0)
        return set_request_share(settings, text, error);
    if (strcmp(name, "ops") != 0)
        return refuse_unknown(name, error);
    if (!cJSON_IsArray(item))
        return add_ops_dir(settings, text, error);
    for (const cJSON *entry = item->child; entry; entry = entry->next)
        if (!add_ops_dir(settings, cJSON_GetStringValue(entry), error))
            return false;
    return true;
}

static bool read_config(gt_settings *settings, const char *path, gt_error *error)
{
    size_t length;
    char *bytes = gt_read_small_file(path, &length, error);
    char *text = bytes ? gt_decode_text(bytes, length, &length, error) : NULL;
    free(bytes);
    cJSON *config = text ? gt_json_parse(text, length, error) : NULL;
    bool ok = config && (cJSON_IsObject(config) || gt_fail(error, "expected a JSON object"));
    for (const cJSON *item = ok ? config->child : NULL; ok && item; item = item->next)
        ok = apply_setting(settings, item, error);
    cJSON_Delete(config);
    free(text);
    return ok || gt_fail(error, "%s: %s", path, error->message);
}

static bool apply_flag(gt_settings *settings, int flag, gt_error *error)
{
    settings->private |= flag == 'p';
    settings->help |= flag == 'h';
    settings->version |= flag == 'v';
    switch (flag) {
    case 'd':
        return set_path(settings->state_dir, "--state-dir", optarg, error);
    case 's':
        return set_path(settings->socket, "--socket", optarg, error);
    case 'o':
        return add_ops_dir(settings, optarg, error);
    case 'g':
        return set_gpus(settings, optarg, error);
    default:
        return true;
    }
}

/* The first pass reads config files, and the second everything else. */
static bool read_flags(int argc, char **argv, bool first, gt_settings *settings, gt_error *error)
{
    optind = 0;
    for (int flag; (flag = getopt_long(argc, argv, ":h", FLAGS, NULL)) != -1;) {
        if (flag == ':')
            return gt_fail(error, "%s needs a value", argv[optind - 1]);
        if (flag == '?' && optopt && argv[optind - 1][1] != '-')
            return gt_fail(error, "unknown option -%c; see gputuned --help", optopt);
        if (flag == '?')
            return gt_fail(error, "unknown option %s; see gputuned --help", argv[optind - 1]);
        if (first ? flag == 'c' && !read_config(settings, optarg, error)
                  : !apply_flag(settings, flag, error))
            return false;
    }
    return optind == argc ||
           gt_fail(error, "unexpected argument %s; see gputuned --help", argv[optind]);
}

/* A container may see every core of its host and have time for a few. 0 if there is no limit. */
static int64_t core_quota(void)
{
    char text[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return 0;
    char *space = fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    fclose(file);
    int64_t quota = strtoll(text, NULL, 10);
    int64_t period = space ? strtoll(space, NULL, 10) : 0;
    return period > 0 ? (quota + period - 1) / period : 0;
}

/* All cores but one, which is left to the runner that takes the timings. */
static int spare_cores(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota = core_quota();
    if (quota > 0 && quota < cores)
        cores = (int)quota;
    if (cores > DEFAULT_MAX_WORKERS)
        return DEFAULT_MAX_WORKERS;
    return cores > 1 ? cores - 1 : 0;
}

bool gt_settings_read(int argc, char **argv, gt_settings *settings, gt_error *error)
{
    *settings = (gt_settings){.state_dir = "/var/lib/gputune", .socket_mode = 0666};
    for (size_t i = 0; i < GT_COUNT(COUNTS); i++)
        *count_in(settings, &COUNTS[i]) = COUNTS[i].standard;
    settings->compile_workers = spare_cores();
    if (!read_flags(argc, argv, true, settings, error) ||
        !read_flags(argc, argv, false, settings, error))
        return false;
    if (settings->socket[0] || settings->private)
        return true;
    const char *socket = getenv("GPUTUNE_SOCKET");
    return set_path(settings->socket, "GPUTUNE_SOCKET",
                    socket && *socket ? socket : "/run/gputune/socket", error);
}

void gt_settings_free(gt_settings *settings)
{
    for (int i = 0; i < settings->ops_dir_count; i++)
        free(settings->ops_dirs[i]);
    free(settings->gpus);
}
