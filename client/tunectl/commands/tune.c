#include <stdlib.h>

#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/shape_request.h"
#include "client/tunectl/view/spread.h"
#include "client/tunectl/view/values.h"

static void add_search_options(cJSON *params, const gt_arguments *arguments)
{
    const gt_option_value *options = arguments->options;
    if (gt_given(arguments, GT_OPT_DRY_RUN))
        cJSON_AddTrueToObject(params, "dry_run");
    if (gt_given(arguments, GT_OPT_SHARE))
        cJSON_AddTrueToObject(params, "share");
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

static gt_exit present(gt_session *session, const cJSON *result)
{
    /* An empty shard queues nothing either. */
    bool dry_run = gt_given(session->arguments, GT_OPT_DRY_RUN) || !gt_json_get(result, "job");
    bool wait = session->local || gt_given(session->arguments, GT_OPT_WAIT);
    if (dry_run || !wait) {
        gt_show(session, result, dry_run ? print_dry_run : print_queued);
        return GT_EXIT_DONE;
    }
    print_skipped(&session->err, result);
    return gt_follow_job(session, (int64_t)gt_json_number(result, "job", 0));
}

gt_exit gt_run_tune(gt_session *session)
{
    gt_shape_request request;
    cJSON *result = NULL;
    gt_exit status = gt_shape_request_read(session, &request);
    if (status == GT_EXIT_DONE) {
        add_search_options(request.params, session->arguments);
        status = gt_shape_request_send(session, "tune", &request, &result);
    }
    if (status == GT_EXIT_DONE)
        status = present(session, result);
    cJSON_Delete(result);
    gt_shape_request_free(&request);
    return status;
}
