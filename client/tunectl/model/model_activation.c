#include "client/tunectl/model/model_activation.h"

#include <string.h>

#include "schema/util/text.h"

/* What a family's code does, whatever its config says. */
static const struct {
    const char *architecture; /* the start of its name */
    const char *model_type;   /* likewise */
    const char *activation;   /* NULL: the config's */
    bool ungated, bias, weight_on_input;
} FAMILIES[] = {
    {"GptOss", "gpt_oss", .activation = "swiglu_oai", .bias = true},
    {"Llama4", "llama4", .weight_on_input = true},
    {"Gemma4", "gemma4", .activation = "gelu_tanh"},
    {"DeepseekV4", "deepseek_v4", .activation = "silu_clamp"},
    {"NemotronH", "nemotron_h", .ungated = true},
};

static const char *const SPELLINGS[][2] = {
    {"swish", "silu"},
    {"swiglu", "silu"},
    {"gelu_pytorch_tanh", "gelu_tanh"},
    {"gelu_new", "gelu_tanh"},
    {"gelu_fast", "gelu_tanh"},
    {"relu_squared", "relu2"},
    {"squared_relu", "relu2"},
    /* Only gpt-oss interleaves the rows of gate and up, which swiglu_oai stands for. */
    {"swigluoai", "swigluoai_uninterleave"},
};

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *stated_activation(const gt_model_reader *reader)
{
    static const char *const fields[] = {"mlp_hidden_act", "hidden_activation", "hidden_act"};
    const char *name = "";
    for (size_t i = 0; i < GT_COUNT(fields) && !*name; i++)
        name = gt_model_text(reader, fields[i]);
    for (size_t i = 0; i < GT_COUNT(SPELLINGS); i++)
        if (gt_equal_nocase(name, SPELLINGS[i][0]))
            name = SPELLINGS[i][1];
    if (*name && !gt_equal_nocase(name, "silu"))
        return name;
    return cJSON_GetNumberValue(gt_model_field(reader, "swiglu_limit")) > 0 ? "silu_clamp" : "silu";
}

static void note_clamped_layers(const gt_model_reader *reader)
{
    const cJSON *limits = gt_model_field(reader, "swiglu_limits");
    int count = 0;
    for (const cJSON *limit = limits ? limits->child : NULL; limit; limit = limit->next)
        count += cJSON_GetNumberValue(limit) > 0;
    if (count > 0)
        gt_model_note(reader->model,
                      "swiglu_limits gives %d of the layers the activation swiglustep; the shapes "
                      "are those of the others",
                      count);
}

void gt_model_read_activation(const gt_model_reader *reader)
{
    gt_layer *layer = &reader->model->layer;
    const char *name = stated_activation(reader);
    for (size_t i = 0; i < GT_COUNT(FAMILIES); i++) {
        if (!starts(reader->model->text_architecture, FAMILIES[i].architecture) &&
            !starts(gt_model_text(reader, "model_type"), FAMILIES[i].model_type))
            continue;
        name = FAMILIES[i].activation ? FAMILIES[i].activation : name;
        layer->ungated = FAMILIES[i].ungated;
        layer->bias = FAMILIES[i].bias;
        layer->weight_on_input = FAMILIES[i].weight_on_input;
    }
    gt_copy(layer->activation, sizeof layer->activation, name);
    for (char *at = layer->activation; *at; at++)
        *at = gt_lower(*at);
    if (strcmp(layer->activation, "relu2") == 0)
        layer->ungated = true;
    else if (layer->ungated)
        gt_append(layer->activation, sizeof layer->activation, "_no_mul");
    note_clamped_layers(reader);
}
