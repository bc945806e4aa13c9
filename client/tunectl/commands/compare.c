/* compare: an engine as it ships against the same engine with gputune. */
#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/compare_runs.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/model/model.h"
#include "client/tunectl/view/compare_report.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { DEFAULT_ROUNDS = 2, DEFAULT_REPEATS = 3, MAX_GPUS = 63, MAX_FLAG_BYTES = 4096 };

typedef struct {
    const char *name, *title, *python_variable;
} engine_kind;

static const engine_kind ENGINES[] = {{"vllm", "vLLM", "GPUTUNE_VLLM_PYTHON"},
                                      {"sglang", "SGLang", "GPUTUNE_SGLANG_PYTHON"}};

typedef struct {
    const engine_kind *engine;
    gt_load_plan workload;
    int64_t gpus;
    char *config; /* the path of config.json */
    char *flags;  /* as they are stored */
} compare_request;

static bool read_workload(const gt_arguments *arguments, gt_load_plan *workload, gt_error *error)
{
    const gt_option_value *options = arguments->options;
    workload->rounds =
        gt_given(arguments, GT_OPT_ROUNDS) ? (int)options[GT_OPT_ROUNDS].integer : DEFAULT_ROUNDS;
    workload->repeats = gt_given(arguments, GT_OPT_REPEATS) ? (int)options[GT_OPT_REPEATS].integer
                                                            : DEFAULT_REPEATS;
    const gt_option_value *loads = &options[GT_OPT_LOAD];
    if (loads->count > GT_MAX_LOADS)
        return gt_fail(error, "--load may be given at most %d times", GT_MAX_LOADS);
    workload->load_count = loads->count ? loads->count : GT_STANDARD_LOADS;
    for (int i = 0; i < workload->load_count; i++) {
        gt_load *load = &workload->loads[i];
        if (!gt_load_parse(loads->count ? loads->texts[i] : gt_standard_loads[i].name, load, error))
            return false;
        /* Its prompts would then come from the prefix cache. */
        for (const gt_load *other = workload->loads; other < load; other++)
            if (other->requests == load->requests && other->prompt_tokens == load->prompt_tokens &&
                other->output_tokens == load->output_tokens)
                return gt_fail(error, "--load %s is given twice", load->name);
    }
    return true;
}

static bool names_secret(const char *flag)
{
    size_t length = strcspn(flag, "=");
    return flag[0] == '-' && ((length > 5 && strncmp(flag + length - 5, "token", 5) == 0) ||
                              (length > 3 && strncmp(flag + length - 3, "key", 3) == 0));
}

/* Every user of the node can read stored results. */
static char *flags_without_secrets(const gt_arguments *arguments)
{
    char *text = gt_format("%s", "");
    bool secret = false;
    for (int i = 0; i < arguments->word_count; i++) {
        const char *word = arguments->words[i];
        const char *equals = strchr(word, '=');
        secret = word[0] == '-' ? names_secret(word) : secret;
        if (secret && word[0] != '-')
            gt_extend(&text, " ", "***");
        else if (secret && equals)
            gt_extend(&text, " ", "%.*s=***", (int)(equals - word), word);
        else
            gt_extend(&text, " ", "%s", word);
    }
    gt_utf8_repair(text);
    return text;
}

static bool read_request(const gt_arguments *arguments, compare_request *request, gt_error *error)
{
    const char *model = arguments->options[GT_OPT_MODEL].text;
    const char *engine = arguments->options[GT_OPT_ENGINE].text;
    const char *tp = arguments->options[GT_OPT_TP].text;
    if (arguments->word_count > 0 && arguments->words[0][0] != '-')
        return gt_fail(error,
                       "unexpected '%.80s'; the model follows --model, and the engine's "
                       "flags follow --",
                       arguments->words[0]);
    if (!model || strcmp(model, "-") == 0)
        return gt_fail(error, "compare needs --model with a model's folder or its config.json");
    for (size_t i = 0; i < GT_COUNT(ENGINES); i++)
        if (gt_equal_nocase(engine ? engine : "vllm", ENGINES[i].name))
            request->engine = &ENGINES[i];
    if (!request->engine)
        return gt_fail(error, "--engine takes vllm or sglang, not '%.80s'", engine);
    if (!gt_parse_int(tp ? tp : "1", &request->gpus) || request->gpus < 1 ||
        request->gpus > MAX_GPUS)
        return gt_fail(error, "compare takes one --tp size from 1 to %d, not '%.80s'", MAX_GPUS,
                       tp);
    request->flags = flags_without_secrets(arguments);
    if (strlen(request->flags) > MAX_FLAG_BYTES)
        return gt_fail(error, "the engine's flags may have %d bytes", MAX_FLAG_BYTES);
    return read_workload(arguments, &request->workload, error) &&
           (request->config = gt_model_locate(model, error));
}

/* An interpreter, or a virtual environment's. The caller frees it. */
static char *find_python(const engine_kind *engine)
{
    const char *given = getenv(engine->python_variable);
    struct stat found;
    if (!given || !*given)
        return gt_format("python3");
    return gt_format(stat(given, &found) == 0 && S_ISDIR(found.st_mode) ? "%s/bin/python" : "%s",
                     given);
}

static gt_exit run_engines(gt_session *session, const compare_request *request,
                           gt_reserved_gpus *gpus, const char *folder, cJSON *runs)
{
    const gt_arguments *arguments = session->arguments;
    char *python = find_python(request->engine);
    char *count = gt_format("%d", (int)request->gpus);
    const char *head[] = {python, "-m",  "gputune.compare", request->engine->name, request->config,
                          count,  folder};
    const char **argv = gt_alloc_array(GT_COUNT(head) + arguments->word_count + 1, sizeof *argv);
    memcpy(argv, head, sizeof head);
    memcpy(argv + GT_COUNT(head), arguments->words, arguments->word_count * sizeof *argv);
    gt_engine_command command = {argv, request->engine->title, request->engine->python_variable,
                                 folder};
    gt_exit status = gt_run_engines(session, gpus, &command, &request->workload, runs);
    free(argv);
    free(count);
    free(python);
    return status;
}

/* A path is stored in full, so that one model has one series from whatever folder it is named. */
static char *name_model(const char *given)
{
    char *path = realpath(given, NULL);
    char *name = path ? path : gt_format("%s", given);
    char *slash = strrchr(name, '/');
    if (slash && slash > name && strcmp(slash, "/config.json") == 0)
        *slash = '\0';
    gt_utf8_repair(name);
    return name;
}

static cJSON *summarise(const gt_session *session, const compare_request *request,
                        const gt_reserved_gpus *gpus, const cJSON *runs)
{
    const cJSON *last = cJSON_GetArrayItem(runs, cJSON_GetArraySize(runs) - 1);
    char *model = name_model(session->arguments->options[GT_OPT_MODEL].text);
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON *setup = cJSON_AddObjectToObject(result, "setup");
    cJSON_AddStringToObject(setup, "model", model);
    cJSON_AddStringToObject(setup, "engine", request->engine->title);
    cJSON_AddStringToObject(setup, "target", gt_json_text(gpus->state, "target", ""));
    cJSON_AddNumberToObject(setup, "gpus", (double)request->gpus);
    cJSON_AddStringToObject(setup, "flags", request->flags);
    cJSON_AddBoolToObject(setup, "random_weights", gt_flag(last, "random_weights"));
    cJSON_AddBoolToObject(setup, "shared", gt_given(session->arguments, GT_OPT_SHARE));
    cJSON_AddStringToObject(result, "engine_version", gt_json_text(last, "version", ""));
    cJSON_AddStringToObject(result, "version", GPUTUNE_VERSION);
    gt_json_set(result, "plugin", gt_json_copy(gt_json_get(last, "plugin")));
    gt_summarise_runs(&request->workload, runs, result);
    free(model);
    return result;
}

static void print_result(gt_session *session, const cJSON *result)
{
    gt_print_comparison(&session->out, result);
}

/* Takes `result`, and shows it even if it cannot be stored. */
static gt_exit store_and_show(gt_session *session, cJSON *result)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    gt_json_set(params, "result", result);
    cJSON *stored = NULL;
    gt_exit status = gt_call(session, "compare", params, &stored);
    if (status != GT_EXIT_DONE)
        gt_error_set(&session->error, "the result is not stored: %s", session->error.message);
    gt_show(session, result, print_result);
    cJSON_Delete(stored);
    cJSON_Delete(params);
    return status;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static gt_exit measure(gt_session *session, const compare_request *request, gt_reserved_gpus *gpus)
{
    const char *temporary = getenv("TMPDIR");
    char *folder =
        gt_format("%s/gputune-compare-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder)) {
        gt_error_set(&session->error, "cannot make %s: %s", folder, strerror(errno));
        free(folder);
        return GT_EXIT_FAILED;
    }
    bool keep_logs = gt_given(session->arguments, GT_OPT_VERBOSE);
    if (keep_logs)
        gt_complain(&session->err, GT_DIM, "the engine's logs are in %s", folder);
    cJSON *runs = gt_must(cJSON_CreateArray());
    gt_exit status = run_engines(session, request, gpus, folder, runs);
    if (status == GT_EXIT_DONE)
        status = store_and_show(session, summarise(session, request, gpus, runs));
    if (!keep_logs && !strstr(session->error.message, folder))
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    cJSON_Delete(runs);
    free(folder);
    return status;
}

/* Where the plug-in keeps its winners when no daemon runs. The caller frees it. */
static char *plugin_state_dir(void)
{
    static const char *const places[][2] = {
        {"GPUTUNE_STATE_DIR", ""}, {"XDG_CACHE_HOME", "/gputune"}, {"HOME", "/.cache/gputune"}};
    for (size_t i = 0; i < GT_COUNT(places); i++) {
        const char *base = getenv(places[i][0]);
        if (base && *base)
            return gt_format("%s%s", base, places[i][1]);
    }
    return NULL;
}

gt_exit gt_run_compare(gt_session *session)
{
    compare_request request = {0};
    gt_exit status = GT_EXIT_BAD_INPUT;
    if (read_request(session->arguments, &request, &session->error)) {
        char *state_dir = plugin_state_dir();
        if (state_dir && gt_session_fall_back(session, state_dir))
            gt_complain(&session->err, GT_DIM,
                        "no daemon runs, so winners and results go to %s; 'tunectl --local %s "
                        "report' shows them",
                        state_dir, state_dir);
        gt_reserved_gpus gpus = {0};
        status = gt_reserve_gpus(session, (int)request.gpus, &gpus);
        if (status == GT_EXIT_DONE)
            status = measure(session, &request, &gpus);
        gt_release_gpus(session, &gpus);
        free(state_dir);
    }
    free(request.config);
    free(request.flags);
    return status;
}
