#include "client/tunectl/commands/script_check.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/programs.h"
#include "client/tunectl/io/text_file.h"
#include "schema/util/json.h"
#include "schema/util/memory.h"

enum { START_LIMIT_S = 120, SHELL_WORDS = 4 };

bool gt_runs_python(const gt_op *op)
{
    bool python = strncmp(gt_base_name(op->command[0]), "python", strlen("python")) == 0;
    for (char *const *word = op->command; *word; word++) {
        const char *dot = strrchr(*word, '.');
        python |= dot && strcmp(dot, ".py") == 0;
    }
    return python;
}

/* It sees no GPU, like a compile worker, unless the manifest says that it cannot be one. */
static int greet(const gt_op *op, const char *folder, char **output)
{
    char *script = gt_format("cd -P -- \"$0\" && PYTHONDONTWRITEBYTECODE=1 %s exec \"$@\" <<'END'\n"
                             "{\"do\": \"hello\", \"protocol\": 1, \"op\": \"%s\"}\nEND",
                             op->compile_ahead ? "CUDA_VISIBLE_DEVICES=" : "", op->name);
    size_t count = 0;
    while (op->command[count])
        count++;
    const char **argv = gt_alloc_array(SHELL_WORDS + count + 1, sizeof *argv);
    memcpy(argv, (const char *[]){"/bin/sh", "-c", script, folder}, SHELL_WORDS * sizeof *argv);
    memcpy(argv + SHELL_WORDS, op->command, count * sizeof *argv);
    int status;
    int failure = gt_run_program(argv, START_LIMIT_S, &status, output);
    free(argv);
    free(script);
    return failure;
}

static cJSON *find_reply(const char *output)
{
    for (const char *line = output; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        cJSON *reply = gt_json_parse(line, length, NULL);
        if (cJSON_IsBool(gt_json_get(reply, "ok")))
            return reply;
        cJSON_Delete(reply);
        line += length;
    }
    return NULL;
}

char *gt_script_flaw(const gt_op *op, const char *folder)
{
    char *output;
    int failure = greet(op, folder, &output);
    cJSON *reply = find_reply(output);
    char *flaw = NULL;
    if (!reply && failure)
        flaw = gt_format("its runner gave no answer: %s\n%s", strerror(failure), output);
    else if (!reply)
        flaw = gt_format("its runner ended without answering hello\n%s", output);
    /* A GPU op has to refuse here. */
    else if (op->device == GT_DEVICE_CPU && cJSON_IsFalse(gt_json_get(reply, "ok")))
        flaw = gt_format("its runner refused hello: %s", gt_json_text(reply, "message", ""));
    cJSON_Delete(reply);
    free(output);
    return flaw;
}
