#include "client/tunectl/commands/tune_words.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/commands/op_choice.h"
#include "client/tunectl/commands/table_request.h"
#include "client/tunectl/model/installed.h"
#include "client/tunectl/tables/family.h"
#include "schema/fields.h"
#include "schema/util/memory.h"

/* Beside a table's name, which the shell may have cut at its space. */
static bool is_axis(const char *word)
{
    return strchr(word, '=') && !strpbrk(word, "/()[]") && !strstr(word, ",N=") &&
           !strstr(word, ".json");
}

/* By the marks in the name, else by the path in the log, else by what is installed. */
static const gt_engine *engine_behind(const char *line, const char *table)
{
    if (strstr(table, ", ") || strstr(table, "per_channel_quant") ||
        strstr(line, "/configs/triton_") || strstr(line, "MoE kernel config"))
        return gt_sglang;
    if (gt_family_of_file(table) || strstr(table, "block_shape") || strstr(line, "/vllm/") ||
        strstr(line, "default MoE config"))
        return gt_vllm;
    return !gt_engine_installed(gt_vllm) && gt_engine_installed(gt_sglang) ? gt_sglang : gt_vllm;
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
    const gt_family *family = gt_family_of_file(words->table);
    const char *op = op_named ? first : family ? family->op : engine->op;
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

gt_exit gt_tune_words_read(gt_session *session, gt_tune_words *words)
{
    const gt_arguments *typed = session->arguments;
    *words = (gt_tune_words){.arguments = *typed};
    words->arguments.words = gt_alloc_array(typed->word_count + 2, sizeof(const char *));
    words->arguments.word_count = 0;
    char *line = gt_format("%s", "");
    for (int i = 0; i < typed->word_count; i++)
        gt_extend(&line, " ", "%s", typed->words[i]);
    words->table = gt_table_name_find(line);
    bool foreign = strstr(line, "device_name=") && strstr(line, ".json");
    if (words->table)
        read_log_line(session, line, words);
    free(line);
    if (words->table)
        return GT_EXIT_DONE;
    if (foreign)
        return gt_refuse(session, "this names a table of a kernel that gputune does not tune; it "
                                  "takes the names of MoE tables (E=...,N=...) and of vLLM's Mamba "
                                  "tables (headdim=...,dstate=...)");
    gt_exit status = GT_EXIT_DONE;
    if (typed->word_count == 0 || strchr(typed->words[0], '=')) {
        status = gt_given(typed, GT_OPT_MODEL)
                     ? gt_choose_ops(session, &words->ops)
                     : gt_refuse(session, "missing OP; usage: tunectl tune OP AXIS=V[,V...]..., or "
                                          "tunectl tune --model PATH");
        add_word(words, words->ops);
    }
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
