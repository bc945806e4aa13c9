#include "daemon/server/envelope.h"

#include <string.h>

#include "daemon/base/json_out.h"

static cJSON *respond(const cJSON *id, const char *key, cJSON *body)
{
    cJSON *response = cJSON_CreateObject();
    cJSON_AddStringToObject(response, "jsonrpc", "2.0");
    cJSON_AddItemToObject(response, "id", id ? cJSON_Duplicate(id, false) : cJSON_CreateNull());
    cJSON_AddItemToObject(response, key, body);
    return response;
}

cJSON *gt_envelope_result(const cJSON *id, cJSON *result)
{
    return respond(id, "result", result);
}

cJSON *gt_envelope_error(const cJSON *id, gt_rpc_code code, const char *message)
{
    cJSON *body = cJSON_CreateObject();
    cJSON_AddNumberToObject(body, "code", code);
    gt_put_text(body, "message", *message ? message : "the request failed");
    return respond(id, "error", body);
}

static bool valid_id(const cJSON *id)
{
    return cJSON_IsNull(id) || cJSON_IsString(id) || cJSON_IsNumber(id) || cJSON_IsRaw(id);
}

/* NULL if it is a request. */
static const char *request_flaw(const cJSON *request)
{
    const cJSON *id = gt_json_get(request, "id");
    const cJSON *params = gt_json_get(request, "params");
    if (!cJSON_IsObject(request))
        return "a request is one JSON object on a line; batches are not accepted";
    if (id && !valid_id(id))
        return "\"id\" must be a number, a string or null";
    if (strcmp(gt_json_text(request, "jsonrpc", ""), "2.0") != 0)
        return "a request needs \"jsonrpc\": \"2.0\"";
    if (!gt_json_text(request, "method", NULL))
        return "a request needs \"method\", a string";
    if (params && !cJSON_IsObject(params) && !cJSON_IsArray(params) && !cJSON_IsNull(params))
        return "\"params\" must be an object";
    return NULL;
}

cJSON *gt_envelope_open(const char *line, size_t length, cJSON **refusal)
{
    gt_error error;
    cJSON *request = gt_json_parse(line, length, &error);
    if (!request) {
        *refusal = gt_envelope_error(NULL, GT_RPC_PARSE, error.message);
        return NULL;
    }
    const char *flaw = request_flaw(request);
    if (!flaw)
        return request;
    const cJSON *id = gt_json_get(request, "id");
    *refusal = gt_envelope_error(valid_id(id) ? id : NULL, GT_RPC_REQUEST, flaw);
    cJSON_Delete(request);
    return NULL;
}
