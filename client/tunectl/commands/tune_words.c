#include "client/tunectl/commands/tune_words.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/model/installed.h"
#include "client/tunectl/model/model_families.h"
#include "client/tunectl/tables/moe_name.h"
#include "schema/util/memory.h"

static const char own_op[] = "fused_moe";
static const char at_start[] = "the plug-in tunes it when the engine starts";

/* Beside a table's name, which the shell may have cut at its space. */
static bool is_axis(const char *word)
{
    return strchr(word, '=') && !strpbrk(word, "/()[]") && !strstr(word, ",N=");
}

static bool is_installed(const gt_engine *engine)
{
    char *package = gt_engine_locate(engine);
    bool found = package != NULL;
    free(package);
    return found;
}

/* By the marks in the name, else by the path in the log, else by what is installed. */
static const gt_engine *engine_behind(const char *line, const char *table)
{
    if (strstr(table, ", ") || strstr(table, "per_channel_quant") ||
        strstr(line, "/configs/triton_") || strstr(line, "MoE kernel config"))
        return gt_sglang;
    if (strstr(table, "block_shape") || strstr(line, "/vllm/") ||
        strstr(line, "default MoE config"))
        return gt_vllm;
    return !is_installed(gt_vllm) && is_installed(gt_sglang) ? gt_sglang : gt_vllm;
}

static void add_word(gt_tune_words *words, const char *word)
{
    words->arguments.words[words->arguments.word_count++] = word;
}

static void read_log_line(gt_session *session, const char *line, gt_tune_words *words)
{
    const gt_arguments *typed = session->arguments;
    const char *first = typed->words[0];
    /* An op's name has an underscore, and a word of the log's prose has none. */
    bool op_named = gt_name_valid(first) && strchr(first, '_');
    bool down = strstr(words->table, "_down.json");
    const gt_engine *engine = op_named ? gt_engine_of(first) : engine_behind(line, words->table);
    const char *op = op_named ? first : engine->op;
    words->ops = gt_format("%s", engine && down ? engine->pair_op : op);
    if (engine && strcmp(words->ops, first) != 0)
        gt_complain(&session->err, GT_PLAIN, "chose %s: the name is that of a %stable of %s",
                    words->ops, down ? "_down " : "", engine->title);
    add_word(words, words->ops);
    add_word(words, words->table);
    for (int i = 0; i < typed->word_count; i++)
        if (is_axis(typed->words[i]))
            add_word(words, typed->words[i]);
}

/* Why gputune's own kernel is not tuned, or "". */
static void judge_own_op(gt_session *session, bool vllm, gt_error *why)
{
    const gt_arguments *typed = session->arguments;
    const char *enable = getenv("GPUTUNE_ENABLE");
    cJSON *given = gt_axes_parse(typed->words, typed->word_count, true, why);
    cJSON *op = gt_peek_op(session, own_op);
    gt_model model = {0};
    if (!enable || strcmp(enable, "1") != 0)
        gt_error_set(why, "an engine runs it only with GPUTUNE_ENABLE=1");
    else if (!vllm)
        gt_error_set(why, "%s", at_start);
    else if (given && gt_model_read(typed->options[GT_OPT_MODEL].text, given, true, &model, why) &&
             gt_layer_suits(&model.layer, op, given, why))
        /* vLLM applies such weights itself, so the plug-in's shape is another. */
        gt_error_set(why, "%s", model.layer.weight_on_input ? at_start : "");
    gt_model_free(&model);
    cJSON_Delete(op);
    cJSON_Delete(given);
}

static void choose_mamba(gt_session *session, gt_tune_words *words)
{
    static const char op[] = "vllm_ssu";
    const gt_arguments *typed = session->arguments;
    gt_error none;
    cJSON *shapes = gt_model_family_shapes(typed->options[GT_OPT_MODEL].text, op, 1, &none);
    if (shapes && typed->word_count > 0) {
        gt_complain(&session->err, GT_PLAIN, "left %s: it does not have the axes that were given",
                    op);
    } else if (shapes) {
        gt_complain(&session->err, GT_PLAIN, "chose %s: the model has Mamba-2 layers", op);
        gt_extend(&words->ops, ",", "%s", op);
    }
    cJSON_Delete(shapes);
}

static gt_exit choose_ops(gt_session *session, gt_tune_words *words)
{
    bool installed[GT_ENGINE_COUNT];
    words->ops = gt_format("%s", "");
    for (int i = 0; i < GT_ENGINE_COUNT; i++)
        if ((installed[i] = is_installed(&gt_engines[i])))
            gt_extend(&words->ops, ",", "%s", gt_engines[i].op);
    if (!*words->ops)
        return gt_refuse(session,
                         "python3 has neither vLLM nor SGLang; set %s or %s to the python that "
                         "runs yours, or name an op: %s, %s or %s",
                         gt_vllm->python_variable, gt_sglang->python_variable, gt_vllm->op,
                         gt_sglang->op, own_op);
    for (int i = 0; i < GT_ENGINE_COUNT; i++)
        gt_complain(&session->err, GT_PLAIN,
                    installed[i] ? "chose %s: %s is installed" : "left %s: %s is not installed",
                    gt_engines[i].op, gt_engines[i].title);
    for (int i = 0; i < GT_ENGINE_COUNT; i++)
        if (installed[i])
            gt_complain(&session->err, GT_PLAIN,
                        "left %s: a _down table is optional, and takes longer to tune",
                        gt_engines[i].pair_op);
    if (installed[GT_VLLM])
        choose_mamba(session, words);
    gt_error why;
    judge_own_op(session, installed[GT_VLLM], &why);
    if (*why.message) {
        gt_complain(&session->err, GT_PLAIN, "left %s: %s", own_op, why.message);
    } else {
        gt_complain(&session->err, GT_PLAIN, "chose %s: GPUTUNE_ENABLE=1 makes vLLM run it",
                    own_op);
        gt_extend(&words->ops, ",", "%s", own_op);
    }
    add_word(words, words->ops);
    return GT_EXIT_DONE;
}

gt_exit gt_tune_words_read(gt_session *session, gt_tune_words *words)
{
    const gt_arguments *typed = session->arguments;
    *words = (gt_tune_words){.arguments = *typed};
    words->arguments.words = gt_alloc_array(typed->word_count + 2, sizeof(const char *));
    words->arguments.word_count = 0;
    char *line = gt_format("%s", "");
    for (int i = 0; i < typed->word_count; i++)
        gt_extend(&line, " ", "%s", typed->words[i]);
    words->table = gt_moe_name_find(line);
    if (words->table)
        read_log_line(session, line, words);
    free(line);
    if (words->table)
        return GT_EXIT_DONE;
    gt_exit status = GT_EXIT_DONE;
    if (typed->word_count == 0 || strchr(typed->words[0], '='))
        status = gt_given(typed, GT_OPT_MODEL)
                     ? choose_ops(session, words)
                     : gt_refuse(session, "missing OP; usage: tunectl tune OP AXIS=V[,V...]..., or "
                                          "tunectl tune --model PATH");
    for (int i = 0; i < typed->word_count; i++)
        add_word(words, typed->words[i]);
    return status;
}

void gt_tune_words_free(gt_tune_words *words)
{
    free(words->arguments.words);
    free(words->ops);
    free(words->table);
}
