#include <stdlib.h>
#include <string.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/listed_ops.h"
#include "client/tunectl/commands/shape_options.h"
#include "client/tunectl/commands/table_request.h"
#include "client/tunectl/commands/tune_words.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/view/spread.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

enum { MAX_OPS = 16 };

static void add_search_options(cJSON *params, const gt_arguments *arguments)
{
    const gt_option_value *options = arguments->options;
    if (gt_given(arguments, GT_OPT_DRY_RUN))
        cJSON_AddTrueToObject(params, "dry_run");
    if (gt_given(arguments, GT_OPT_SHARE))
        cJSON_AddTrueToObject(params, "share");
    if (gt_given(arguments, GT_OPT_EXPLORE))
        cJSON_AddTrueToObject(params, "explore");
    if (gt_given(arguments, GT_OPT_BUDGET))
        cJSON_AddNumberToObject(params, "budget", options[GT_OPT_BUDGET].seconds);
    if (gt_given(arguments, GT_OPT_TRIALS))
        cJSON_AddItemToObject(params, "trials", gt_json_from_int(options[GT_OPT_TRIALS].integer));
    if (gt_given(arguments, GT_OPT_SEED))
        cJSON_AddItemToObject(params, "seed", gt_json_from_int(options[GT_OPT_SEED].integer));
}

static void print_skipped(const gt_screen *screen, const cJSON *result)
{
    const cJSON *skipped = gt_json_get(result, "skipped");
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, skipped)
    {
        char *shape = gt_fields_words(gt_json_get(entry, "shape"), NULL);
        gt_write_entry(screen, 9, "Skipped:", "%s: %s", shape, gt_json_text(entry, "why", ""));
        free(shape);
    }
}

/* Never wrapped, so that they can be compared with the engine's log. */
static void print_files(const gt_screen *screen, const cJSON *result)
{
    const cJSON *files = gt_json_get(result, "files");
    if (!files || !gt_json_get(result, "shapes")->child)
        return;
    gt_newline(screen);
    if (files->child)
        gt_write_wrapped(screen, GT_BOLD, 0, "Files that export would write:");
    else
        gt_write_wrapped(screen, GT_PLAIN, 0, "To see the files' names, name a GPU with --target.");
    for (const cJSON *file = files->child; file; file = file->next) {
        gt_write(screen, GT_PLAIN, "  %s", file->valuestring);
        gt_newline(screen);
    }
}

static void print_dry_run(gt_session *session, const cJSON *result)
{
    const gt_screen *screen = &session->out;
    const char *name = session->arguments->words[0];
    const cJSON *shapes = gt_json_get(result, "shapes");
    cJSON *op = gt_peek_op(session, name);
    gt_spread spread = gt_spread_of(shapes, NULL, gt_json_get(op, "shape"));
    gt_write_wrapped(screen, GT_BOLD, 0, "Would tune %s of %s",
                     gt_plural(cJSON_GetArraySize(shapes), "shape").text,
                     gt_json_text(op, "name", name));
    gt_spread_print_common(&spread, screen, spread.varying->child ? "All shapes:" : "Shape:");
    gt_table table = {0};
    gt_spread_columns(&spread, &table);
    table.key_columns = table.column_count;
    const cJSON *shape = NULL;
    cJSON_ArrayForEach(shape, shapes)
    {
        gt_spread_cells(&spread, shape, &table);
    }
    if (table.column_count > 0)
        gt_newline(screen);
    gt_table_finish(&table, screen);
    print_files(screen, result);
    print_skipped(screen, result);
    gt_spread_free(&spread);
    cJSON_Delete(op);
}

static void print_queued(gt_session *session, const cJSON *result)
{
    double id = gt_figure(result, "job");
    gt_write_wrapped(&session->out, GT_PLAIN, 0,
                     "%s job %.0f: %s of %s. Follow it with 'tunectl watch %.0f'.",
                     gt_flag(result, "shared") ? "Joined the identical" : "Queued", id,
                     gt_plural(cJSON_GetArraySize(gt_json_get(result, "shapes")), "shape").text,
                     session->arguments->words[0], id);
    print_skipped(&session->out, result);
}

/* One of the command's ops. Each has a job of its own. */
typedef struct {
    gt_arguments arguments; /* as if the command had named this op alone */
    gt_shape_request request;
    cJSON *queued;
} op_request;

/* With `answers`, JSON goes there, to be printed as one value. */
static void show(gt_session *session, const cJSON *result, gt_printer *print, cJSON *answers)
{
    if (answers)
        cJSON_AddItemToArray(answers, gt_json_copy(result));
    else
        gt_show(session, result, print);
}

/* `outcome` becomes a failure if the job fails, which does not end the command. */
static gt_exit present(gt_session *session, const cJSON *result, cJSON *answers, gt_exit *outcome)
{
    /* An empty shard queues nothing either. */
    bool dry_run = gt_given(session->arguments, GT_OPT_DRY_RUN) || !gt_json_get(result, "job");
    bool wait = session->local || gt_given(session->arguments, GT_OPT_WAIT);
    if (dry_run || !wait) {
        show(session, result, dry_run ? print_dry_run : print_queued, answers);
        return GT_EXIT_DONE;
    }
    print_skipped(&session->err, result);
    cJSON *job = NULL;
    gt_exit status = gt_wait_for_job(session, (int64_t)gt_json_number(result, "job", 0), &job);
    if (job)
        show(session, job, gt_print_job, answers);
    if (job && *outcome == GT_EXIT_DONE)
        *outcome = gt_exit_for_job(session, job);
    cJSON_Delete(job);
    return status;
}

static gt_exit present_all(gt_session *session, const op_request *parts, int count)
{
    bool several = count > 1 || gt_given(session->arguments, GT_OPT_ALL);
    cJSON *answers = several && session->json ? gt_must(cJSON_CreateArray()) : NULL;
    gt_exit status = GT_EXIT_DONE;
    gt_exit outcome = GT_EXIT_DONE;
    for (int i = 0; i < count && status == GT_EXIT_DONE; i++) {
        session->arguments = &parts[i].arguments;
        if (i > 0 && !session->json)
            gt_newline(&session->out);
        status = present(session, parts[i].queued, answers, &outcome);
    }
    if (answers && status == GT_EXIT_DONE)
        gt_show(session, answers, NULL);
    cJSON_Delete(answers);
    return status == GT_EXIT_DONE ? outcome : status;
}

/* A dry run, so that no op is queued if another's shapes are refused. */
static gt_exit validate(gt_session *session, const gt_shape_request *request)
{
    gt_shape_request dry_run = *request;
    dry_run.params = gt_json_copy(request->params);
    cJSON_AddTrueToObject(dry_run.params, "dry_run");
    cJSON *result = NULL;
    gt_exit status = gt_shape_request_send(session, "tune", &dry_run, &result);
    cJSON_Delete(result);
    cJSON_Delete(dry_run.params);
    return status;
}

static gt_exit queue_all(gt_session *session, op_request *parts, int count)
{
    gt_exit status = GT_EXIT_DONE;
    for (int i = 0; i < count && status == GT_EXIT_DONE; i++) {
        session->arguments = &parts[i].arguments;
        status = gt_shape_request_read(session, &parts[i].request);
        cJSON_DeleteItemFromObject(parts[i].request.params, "target");
        if (status == GT_EXIT_DONE && count > 1)
            status = validate(session, &parts[i].request);
    }
    for (int i = 0; i < count && status == GT_EXIT_DONE; i++) {
        session->arguments = &parts[i].arguments;
        add_search_options(parts[i].request.params, session->arguments);
        status = gt_shape_request_send(session, "tune", &parts[i].request, &parts[i].queued);
        if (status == GT_EXIT_DONE && gt_given(session->arguments, GT_OPT_DRY_RUN))
            status = gt_list_tables(session, &parts[i].request, parts[i].queued);
    }
    if (status == GT_EXIT_BAD_INPUT && count > 1)
        gt_error_set(&session->error, "%s: %s", session->arguments->words[0],
                     session->error.message);
    return status;
}

/* Cuts `names` at its commas. Returns how many ops there are. */
static int split_ops(const gt_arguments *arguments, char *names, op_request *parts)
{
    int count = 0;
    for (; names; count++) {
        const char **words = gt_must(calloc(arguments->word_count + 1, sizeof *words));
        memcpy(words, arguments->words, arguments->word_count * sizeof *words);
        words[0] = strsep(&names, ",");
        parts[count] = (op_request){.arguments = *arguments};
        parts[count].arguments.words = words;
        parts[count].arguments.word_count += arguments->word_count == 0;
    }
    return count;
}

static bool check_op_list(const gt_arguments *arguments, gt_error *error)
{
    const char *names = arguments->words[0];
    int commas = 0;
    for (const char *comma = names; (comma = strchr(comma, ',')); comma++, commas++)
        if (comma == names || comma[1] == ',' || !comma[1])
            return gt_fail(error, "'%.80s' lacks an op beside a comma; write OP,OP", names);
    if (commas >= MAX_OPS)
        return gt_fail(error, "tune takes up to %d ops at once", MAX_OPS);
    const gt_option_value *paths = &arguments->options[GT_OPT_SHAPES];
    for (int i = 0; commas > 0 && i < paths->count; i++)
        if (strcmp(paths->texts[i], "-") == 0)
            return gt_fail(error, "each op reads --shapes anew, so give a file in place of '-'");
    return true;
}

static gt_exit tune_ops(gt_session *session, char *names)
{
    const gt_arguments *whole = session->arguments;
    size_t most = 1;
    for (const char *at = names; *at; at++)
        most += *at == ',';
    op_request *parts = gt_alloc_array(most, sizeof *parts);
    int count = split_ops(whole, names, parts);
    gt_exit status = queue_all(session, parts, count);
    if (status == GT_EXIT_DONE)
        status = present_all(session, parts, count);
    session->arguments = whole;
    for (int i = 0; i < count; i++) {
        cJSON_Delete(parts[i].queued);
        gt_shape_request_free(&parts[i].request);
        free(parts[i].arguments.words);
    }
    free(parts);
    return status;
}

static gt_exit tune_listed(gt_session *session)
{
    char *names = NULL;
    gt_exit status = gt_name_listed_ops(session, &names);
    if (status == GT_EXIT_DONE)
        status = tune_ops(session, names);
    free(names);
    return status;
}

static gt_exit tune_named(gt_session *session)
{
    const gt_arguments *typed = session->arguments;
    gt_tune_words words;
    gt_exit status = gt_tune_words_read(session, &words);
    session->arguments = &words.arguments;
    if (status == GT_EXIT_DONE && !check_op_list(session->arguments, &session->error))
        status = GT_EXIT_BAD_INPUT;
    if (status == GT_EXIT_DONE) {
        char *names = gt_format("%s", words.arguments.words[0]);
        status = tune_ops(session, names);
        free(names);
    }
    session->arguments = typed;
    gt_tune_words_free(&words);
    return status;
}

gt_exit gt_run_tune(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    if (gt_given(arguments, GT_OPT_TARGET) && !gt_given(arguments, GT_OPT_DRY_RUN))
        return gt_refuse(session, "--target goes with --dry-run; a job runs on this node's GPUs");
    return gt_given(arguments, GT_OPT_ALL) ? tune_listed(session) : tune_named(session);
}
