#include "daemon/runners/protocol.h"

#include "daemon/base/json_out.h"
#include "schema/fields_json.h"
#include "schema/util/text.h"

enum { PROTOCOL = 1 };

static cJSON *request(const char *verb)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "do", verb);
    return json;
}

cJSON *gt_request_hello(const gt_op *op)
{
    cJSON *json = request("hello");
    cJSON_AddNumberToObject(json, "protocol", PROTOCOL);
    cJSON_AddStringToObject(json, "op", op->name);
    return json;
}

cJSON *gt_request_compile(const gt_op *op, const char *arch, const gt_compile *compile)
{
    cJSON *json = request("compile");
    cJSON_AddStringToObject(json, "op", op->name);
    cJSON_AddStringToObject(json, "arch", arch);
    gt_put_fields(json, "shape", &compile->shape);
    gt_put_fields(json, "config", &compile->config);
    return json;
}

cJSON *gt_request_step(const gt_op *op, const gt_step *step)
{
    cJSON *json = NULL;
    if (step->kind == GT_STEP_PREPARE) {
        json = request("prepare");
        gt_put_fields(json, "shape", step->shape);
        gt_put_text(json, "regime", op->regime == GT_REGIME_SUSTAINED ? "sustained" : "rested");
    } else if (step->kind == GT_STEP_CHECK) {
        json = request("check");
        gt_put_fields(json, "config", step->configs[0]);
    } else if (step->kind == GT_STEP_RESTART) {
        json = cJSON_CreateNull(); /* the runner's input ends instead */
    } else if (step->kind == GT_STEP_MEASURE) {
        json = request("measure");
        cJSON *configs = cJSON_AddArrayToObject(json, "configs");
        for (int i = 0; i < step->config_count; i++)
            cJSON_AddItemToArray(configs, gt_json_from_fields(step->configs[i]));
    }
    return json;
}

static bool read_label(const cJSON *reply, const char *name, bool may_be_empty,
                       char out[GT_LABEL_SIZE], gt_error *error)
{
    const char *text = gt_json_text(reply, name, NULL);
    return (text && (*text || may_be_empty) && gt_copy(out, GT_LABEL_SIZE, text)) ||
           gt_fail(error, "the reply to hello needs \"%s\", a string of at most %d bytes", name,
                   GT_LABEL_SIZE - 1);
}

bool gt_read_hello(const cJSON *reply, gt_hello *hello, gt_error *error)
{
    gt_copy(hello->arch, sizeof hello->arch, gt_json_text(reply, "arch", ""));
    return read_label(reply, "target", false, hello->target, error) &&
           read_label(reply, "kernel", true, hello->kernel, error) &&
           read_label(reply, "toolchain", true, hello->toolchain, error);
}

static const cJSON *first_item(const cJSON *array)
{
    return array && cJSON_IsArray(array) ? array->child : NULL;
}

static bool read_prepared(const cJSON *json, gt_parsed_reply *parsed)
{
    gt_reply *reply = &parsed->reply;
    gt_error cause;
    if (!gt_json_to_fields(gt_json_get(json, "default"), &parsed->default_config, &cause))
        return gt_fail(&parsed->message, "the reply to prepare needs \"default\", a config: %s",
                       cause.message);
    reply->default_config = &parsed->default_config;
    reply->seeds = parsed->seeds;
    for (const cJSON *seed = first_item(gt_json_get(json, "seeds"));
         seed && reply->seed_count < GT_MAX_REPLY_SEEDS; seed = seed->next)
        reply->seed_count += gt_json_to_fields(seed, &parsed->seeds[reply->seed_count], NULL);
    reply->flops = gt_json_number(json, "flops", 0);
    reply->bytes = gt_json_number(json, "bytes", 0);
    reply->floor_us = gt_json_number(json, "floor_us", 0);
    return true;
}

static bool is_number(const cJSON *item)
{
    return cJSON_IsNumber(item) || cJSON_IsRaw(item);
}

static bool read_samples(const cJSON *json, gt_parsed_reply *parsed)
{
    gt_reply *reply = &parsed->reply;
    const cJSON *clock = first_item(gt_json_get(json, "clock_mhz"));
    double one_clock = gt_json_number(json, "clock_mhz", 0);
    const cJSON *time = first_item(gt_json_get(json, "time_us"));
    for (; time && is_number(time) && reply->sample_count < GT_MAX_MEASURE; time = time->next) {
        reply->time_us[reply->sample_count] = time->valuedouble;
        reply->clock_mhz[reply->sample_count++] = clock ? clock->valuedouble : one_clock;
        clock = clock ? clock->next : NULL;
    }
    if (time || reply->sample_count == 0)
        return gt_fail(&parsed->message,
                       "the reply to measure needs \"time_us\", with one number for each config");
    for (const cJSON *item = first_item(gt_json_get(json, "disturbed")); item; item = item->next) {
        int64_t index;
        if (!gt_json_int(item, &index) || index < 0 || index >= reply->sample_count)
            return gt_fail(&parsed->message, "\"disturbed\" must hold indices into \"time_us\"");
        reply->disturbed[index] = true;
    }
    reply->temperature_c = gt_json_number(json, "temperature_c", 0);
    return true;
}

void gt_read_reply(gt_step_kind kind, const cJSON *reply, gt_parsed_reply *parsed)
{
    if ((kind == GT_STEP_PREPARE && !read_prepared(reply, parsed)) ||
        (kind == GT_STEP_MEASURE && !read_samples(reply, parsed)))
        parsed->reply = (gt_reply){.why = GT_WHY_ERROR, .message = parsed->message.message};
}
