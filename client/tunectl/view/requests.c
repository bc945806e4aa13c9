#include "client/tunectl/view/requests.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/units.h"
#include "schema/util/text.h"

enum { SHOWN_REQUESTS = 10, SHOWN_REQUESTERS = 8, LINE_SIZE = 1024 };

static void describe_requesters(const cJSON *requesters, char line[LINE_SIZE])
{
    int count = 0;
    for (const cJSON *requester = requesters ? requesters->child : NULL; requester;
         requester = requester->next) {
        if (++count > SHOWN_REQUESTERS)
            continue;
        gt_append(line, LINE_SIZE, "%s%s (", count > 1 ? ", " : "",
                  gt_json_text(requester, "name", "a process"));
        if (isfinite(gt_figure(requester, "pid")))
            gt_append(line, LINE_SIZE, "pid %.0f, ", gt_figure(requester, "pid"));
        gt_append(line, LINE_SIZE, "uid %.0f)", gt_figure(requester, "uid"));
    }
    if (count > SHOWN_REQUESTERS)
        gt_append(line, LINE_SIZE, " and %d more", count - SHOWN_REQUESTERS);
}

static void print_request(const gt_screen *screen, int indent, const cJSON *request,
                          const cJSON *ops)
{
    char requesters[LINE_SIZE] = "", outcome[LINE_SIZE] = "";
    describe_requesters(gt_json_get(request, "asked_by"), requesters);
    const char *error = gt_json_text(request, "error", NULL);
    if (error)
        gt_append(outcome, sizeof outcome, "refused: %s", error);
    else if (isfinite(gt_figure(request, "job")))
        gt_append(outcome, sizeof outcome, "job %.0f", gt_figure(request, "job"));
    cJSON *shown = gt_json_copy(gt_json_get(request, "shapes"));
    gt_drop_hidden(shown, gt_axes_of(ops, request));
    char *shapes = gt_fields_words(shown, NULL);
    cJSON_Delete(shown);
    gt_write_entry(screen, indent, "Asked", "%s %s", gt_json_text(request, "op", ""), shapes);
    gt_write_entry(screen, indent, "", "%s%s by %s: %s", gt_age(request, "at").text,
                   gt_flag(request, "miss") ? ", in a lookup," : "", requesters,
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
