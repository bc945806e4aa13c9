/* The table of methods, and the checks that all their parameters get. */
#include "daemon/server/dispatch.h"

#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/queue/reload.h"
#include "daemon/server/access.h"
#include "daemon/server/methods/methods.h"
#include "schema/choices.h"
#include "schema/util/text.h"

enum { MAX_PARAMS = 12 };

typedef struct {
    int types; /* cJSON's bits */
    const char *words;
    bool for_operators; /* others may only leave it out, or pass false */
} param_type;

static const param_type TEXT = {cJSON_String, "a string", false};
static const param_type NUMBER = {cJSON_Number | cJSON_Raw, "a number", false};
static const param_type FLAG = {cJSON_True | cJSON_False, "true or false", false};
static const param_type OPERATOR_TEXT = {cJSON_String, "a string", true};
static const param_type OPERATOR_FLAG = {cJSON_True | cJSON_False, "true or false", true};
static const param_type VALUES = {cJSON_Array, "an array of values of the bucket axis", false};
static const param_type ROWS = {cJSON_Array, "an array of rows", false};
static const param_type OBJECT = {cJSON_Object, "an object", false};
static const param_type SHAPE = {cJSON_Object, "an object of axis to value", false};
static const param_type CONFIG = {cJSON_Object, "an object of parameter to value", false};
static const param_type SHAPES = {
    cJSON_Object | cJSON_Array, "an object of axis to values, or an array of such objects", false};

typedef struct {
    const char *name;
    const param_type *type;
    bool required;
} param;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that reads best below */
typedef struct {
    const char *name;
    gt_access access; /* also list it in docs/operators/access.md, which a test holds against this
                         table */
    gt_task_fn *run;
    bool on_store_thread;
    param params[MAX_PARAMS];
} method;

static const method METHODS[] = {
    {"status", GT_ACCESS_READ, gt_method_status, false, {{0}}},
    {"ops", GT_ACCESS_READ, gt_method_ops, true, {{"op", &TEXT, false}}},
    {"doctor",
     GT_ACCESS_READ,
     gt_method_doctor,
     false,
     {{"op", &TEXT, false}, {"share", &OPERATOR_FLAG, false}}},
    {"import",
     GT_ACCESS_OPERATOR,
     gt_method_import,
     true,
     {{"rows", &ROWS, true},
      {"source", &TEXT, false},
      {"merge", &TEXT, false},
      {"more", &FLAG, false},
      {"upload", &TEXT, false}}},
    {"export",
     GT_ACCESS_READ,
     gt_method_export,
     true,
     {{"op", &TEXT, false}, {"target", &TEXT, false}}},
    {"tune",
     GT_ACCESS_QUOTA,
     gt_method_tune,
     false,
     {{"op", &TEXT, true},
      {"shapes", &SHAPES, true},
      {"dry_run", &FLAG, false},
      {"budget", &NUMBER, false},
      {"trials", &NUMBER, false},
      {"share", &OPERATOR_FLAG, false},
      {"explore", &FLAG, false},
      {"seed", &NUMBER, false}}},
    {"request",
     GT_ACCESS_QUOTA,
     gt_method_request,
     false,
     {{"op", &TEXT, true},
      {"shape", &SHAPE, true},
      {"values", &VALUES, false},
      {"target", &TEXT, false},
      {"budget", &NUMBER, false},
      {"miss", &FLAG, false}}},
    {"jobs", GT_ACCESS_READ, gt_method_jobs, false, {{"limit", &NUMBER, false}}},
    {"watch",
     GT_ACCESS_READ,
     gt_method_watch,
     false,
     {{"job", &NUMBER, true}, {"after", &NUMBER, false}, {"timeout", &NUMBER, false}}},
    {"cancel", GT_ACCESS_OWNER, gt_method_cancel, false, {{"job", &NUMBER, true}}},
    {"bench",
     GT_ACCESS_QUOTA,
     gt_method_bench,
     false,
     {{"op", &TEXT, true},
      {"shapes", &SHAPES, false},
      {"target", &TEXT, false},
      {"share", &OPERATOR_FLAG, false},
      {"tag", &TEXT, false},
      {"baseline", &TEXT, false}}},
    {"recheck",
     GT_ACCESS_QUOTA,
     gt_method_recheck,
     false,
     {{"op", &TEXT, false}, {"share", &OPERATOR_FLAG, false}}},
    {"regime",
     GT_ACCESS_READ,
     gt_method_regime,
     false,
     {{"op", &TEXT, true}, {"regime", &OPERATOR_TEXT, false}}},
    {"pin",
     GT_ACCESS_OPERATOR,
     gt_method_pin,
     false,
     {{"op", &TEXT, true}, {"shape", &SHAPE, true}, {"target", &TEXT, false}}},
    {"unpin",
     GT_ACCESS_OPERATOR,
     gt_method_unpin,
     false,
     {{"op", &TEXT, true}, {"shape", &SHAPE, true}, {"target", &TEXT, false}}},
    {"rollback",
     GT_ACCESS_OPERATOR,
     gt_method_rollback,
     false,
     {{"op", &TEXT, true},
      {"shape", &SHAPE, true},
      {"target", &TEXT, false},
      {"undo", &FLAG, false}}},
    {"forget",
     GT_ACCESS_OPERATOR,
     gt_method_forget,
     true,
     {{"op", &TEXT, true}, {"shape", &SHAPE, true}, {"target", &TEXT, false}}},
    {"challenge",
     GT_ACCESS_OPERATOR,
     gt_method_challenge,
     false,
     {{"op", &TEXT, true},
      {"shapes", &SHAPES, true},
      {"config", &CONFIG, true},
      {"pin", &FLAG, false},
      {"target", &TEXT, false},
      {"share", &FLAG, false}}},
    {"backup",
     GT_ACCESS_OPERATOR,
     gt_method_backup,
     false,
     {{"backup", &TEXT, false}, {"offset", &NUMBER, false}}},
    {"reserve",
     GT_ACCESS_QUOTA,
     gt_method_reserve,
     false,
     {{"gpus", &NUMBER, false}, {"among", &TEXT, false}, {"share", &OPERATOR_FLAG, false}}},
    {"renew",
     GT_ACCESS_OWNER,
     gt_method_renew,
     false,
     {{"reservation", &NUMBER, true}, {"tuning", &FLAG, false}}},
    {"release", GT_ACCESS_OWNER, gt_method_release, false, {{"reservation", &NUMBER, true}}},
    {"compare", GT_ACCESS_QUOTA, gt_method_compare, true, {{"result", &OBJECT, true}}},
    {"pause", GT_ACCESS_OPERATOR, gt_method_pause, false, {{0}}},
    {"resume", GT_ACCESS_OPERATOR, gt_method_resume, false, {{0}}},
    {"get",
     GT_ACCESS_READ,
     gt_method_get,
     false,
     {{"op", &TEXT, true}, {"shape", &SHAPE, true}, {"target", &TEXT, false}}},
    {"list",
     GT_ACCESS_READ,
     gt_method_list,
     true,
     {{"op", &TEXT, false}, {"shape", &SHAPE, false}, {"target", &TEXT, false}}},
    {"history",
     GT_ACCESS_READ,
     gt_method_history,
     true,
     {{"op", &TEXT, true},
      {"shape", &SHAPE, false},
      {"target", &TEXT, false},
      {"regime", &TEXT, false},
      {"changes", &FLAG, false}}},
    {"report",
     GT_ACCESS_READ,
     gt_method_report,
     false,
     {{"op", &TEXT, false}, {"shape", &SHAPE, false}, {"target", &TEXT, false}}},
    {"metrics", GT_ACCESS_READ, gt_method_metrics, false, {{0}}},
};

static const method *find_method(gt_request *request)
{
    for (size_t i = 0; i < GT_COUNT(METHODS); i++)
        if (strcmp(METHODS[i].name, request->call->method) == 0)
            return &METHODS[i];
    gt_choices choices = {.typed = request->call->method};
    for (size_t i = 0; i < GT_COUNT(METHODS); i++)
        gt_choices_offer(&choices, METHODS[i].name);
    request->code = GT_RPC_METHOD;
    gt_error_set(&request->error, "unknown method '%.60s'; %s", choices.typed,
                 gt_choices_advice(&choices));
    return NULL;
}

static bool known_param(gt_request *request, const method *called, const char *name)
{
    gt_choices choices = {.typed = name};
    for (const param *p = called->params; p->name; p++) {
        if (strcmp(p->name, name) == 0)
            return true;
        gt_choices_offer(&choices, p->name);
    }
    return gt_request_bad(request, "%s has no parameter '%.60s'; %s", called->name, name,
                          choices.count ? gt_choices_advice(&choices) : "it takes none");
}

static bool check_params(gt_request *request, const method *called)
{
    for (const cJSON *item = request->params ? request->params->child : NULL; item;
         item = item->next)
        if (!known_param(request, called, item->string))
            return false;
    for (const param *p = called->params; p->name; p++) {
        const cJSON *item = gt_json_get(request->params, p->name);
        if (gt_param_absent(item) && p->required)
            return gt_request_bad(request, "%s needs \"%s\", %s", called->name, p->name,
                                  p->type->words);
        if (!gt_param_absent(item) && !(item->type & p->type->types))
            return gt_request_bad(request, "\"%s\" must be %s", p->name, p->type->words);
    }
    return true;
}

static bool allowed(gt_request *request, gt_access access, const char *action)
{
    if (gt_access_allows(access, &request->call->caller, action, &request->error))
        return true;
    request->code = GT_RPC_DENIED;
    return false;
}

static bool check_access(gt_request *request, const method *called)
{
    if (!allowed(request, called->access, called->name))
        return false;
    for (const param *p = called->params; p->name; p++) {
        const cJSON *item = gt_json_get(request->params, p->name);
        if (!p->type->for_operators || gt_param_absent(item) || cJSON_IsFalse(item))
            continue;
        char action[80] = "";
        gt_append(action, sizeof action, "%s with \"%s\"", called->name, p->name);
        if (!allowed(request, GT_ACCESS_OPERATOR, action))
            return false;
    }
    return true;
}

static void read_unless_abandoned(void *data)
{
    gt_request *request = data;
    if (!request->call->abandoned)
        find_method(request)->run(request);
}

void gt_server_dispatch(void *context, gt_call *call)
{
    gt_server *server = context;
    gt_reload_if_asked();
    gt_request *request = gt_alloc(sizeof *request);
    *request = (gt_request){.server = server,
                            .node = server->node,
                            .call = call,
                            .params = call->params,
                            .code = GT_RPC_FAILED};
    const method *called = find_method(request);
    if (!called || !check_access(request, called) || !check_params(request, called))
        gt_request_finish(request);
    else if (called->on_store_thread && called->access == GT_ACCESS_READ)
        gt_request_offload(request, read_unless_abandoned, gt_request_finish);
    else if (called->on_store_thread)
        gt_request_offload(request, called->run, gt_request_finish);
    else
        called->run(request);
}
