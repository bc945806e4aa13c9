#include "client/tunectl/view/requests.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/view/values.h"
#include "schema/util/text.h"

enum { SHOWN_REQUESTS = 10, SHOWN_ASKERS = 8, LINE_SIZE = 1024 };

static void describe_askers(const cJSON *askers, char line[LINE_SIZE])
{
    int count = 0;
    for (const cJSON *asker = askers ? askers->child : NULL; asker; asker = asker->next) {
        if (++count > SHOWN_ASKERS)
            continue;
        gt_append(line, LINE_SIZE, "%s%s (", count > 1 ? ", " : "",
                  gt_json_text(asker, "name", "a process"));
        if (isfinite(gt_figure(asker, "pid")))
            gt_append(line, LINE_SIZE, "pid %.0f, ", gt_figure(asker, "pid"));
        gt_append(line, LINE_SIZE, "uid %.0f)", gt_figure(asker, "uid"));
    }
    if (count > SHOWN_ASKERS)
        gt_append(line, LINE_SIZE, " and %d more", count - SHOWN_ASKERS);
}

static const cJSON *axes_of(const cJSON *ops, const cJSON *request)
{
    for (const cJSON *op = ops ? ops->child : NULL; op; op = op->next)
        if (gt_text_is(op, "name", gt_json_text(request, "op", "")))
            return gt_json_get(op, "shape");
    return NULL;
}

static void print_request(const gt_screen *screen, int indent, const cJSON *request,
                          const cJSON *ops)
{
    char askers[LINE_SIZE] = "", outcome[LINE_SIZE] = "";
    describe_askers(gt_json_get(request, "asked_by"), askers);
    const char *error = gt_json_text(request, "error", NULL);
    if (error)
        gt_append(outcome, sizeof outcome, "refused: %s", error);
    else if (isfinite(gt_figure(request, "job")))
        gt_append(outcome, sizeof outcome, "job %.0f", gt_figure(request, "job"));
    char *shapes = gt_fields_words(gt_json_get(request, "shapes"), axes_of(ops, request));
    gt_write_entry(screen, indent, "Asked", "%s %s", gt_json_text(request, "op", ""), shapes);
    gt_write_entry(screen, indent, "", "%s%s by %s: %s", gt_age(request, "at").text,
                   gt_flag(request, "miss") ? ", in a lookup," : "", askers,
                   outcome[0] ? outcome : "tuned already");
    free(shapes);
}

void gt_print_requests(const gt_screen *screen, int indent, const cJSON *requests, const cJSON *ops)
{
    int count = cJSON_GetArraySize(requests);
    if (count == 0)
        return;
    gt_newline(screen);
    const cJSON *request = requests->child;
    for (int i = 0; request && i < SHOWN_REQUESTS; i++, request = request->next)
        print_request(screen, indent, request, ops);
    if (count > SHOWN_REQUESTS)
        gt_write_entry(screen, indent, "", "--json lists %d more", count - SHOWN_REQUESTS);
}
