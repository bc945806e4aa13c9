#include "client/tunectl/commands/reservation.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/values.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { POLL_MS = 50, QUIET_POLLS = 10 };

static cJSON *name_reservation(const gt_reserved_gpus *gpus)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    gt_json_set(params, "reservation", gt_json_copy(gt_json_get(gpus->state, "reservation")));
    return params;
}

/* Takes `params`. */
static gt_exit update(gt_session *session, const char *method, cJSON *params,
                      gt_reserved_gpus *gpus)
{
    cJSON *state = NULL;
    gt_exit status = gt_call(session, method, params, &state);
    cJSON_Delete(params);
    cJSON_Delete(gpus->state);
    gpus->state = state;
    return status;
}

gt_exit gt_renew_gpus(gt_session *session, gt_reserved_gpus *gpus)
{
    cJSON *params = name_reservation(gpus);
    cJSON_AddBoolToObject(params, "tuning", gpus->tuning);
    return update(session, "renew", params, gpus);
}

gt_exit gt_reserve_gpus(gt_session *session, int count, gt_reserved_gpus *gpus)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    cJSON_AddNumberToObject(params, "gpus", count);
    cJSON_AddBoolToObject(params, "share", gt_given(session->arguments, GT_OPT_SHARE));
    /* A private daemon has read that variable itself. */
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !session->local)
        cJSON_AddStringToObject(params, "among", visible);
    gt_exit status = update(session, "reserve", params, gpus);
    char said[200] = "";
    const char *awaited = NULL;
    for (int polls = 0; (awaited = gt_json_text(gpus->state, "waiting_for", NULL)); polls++) {
        if (polls >= QUIET_POLLS && strcmp(awaited, said) != 0) {
            gt_complain(&session->err, GT_PLAIN, "waiting for %s", awaited);
            gt_copy(said, sizeof said, awaited);
        }
        poll(NULL, 0, POLL_MS);
        status = gt_renew_gpus(session, gpus);
    }
    return status;
}

gt_exit gt_allow_tuning(gt_session *session, gt_reserved_gpus *gpus, bool allowed)
{
    gpus->tuning = allowed;
    gt_exit status = gt_renew_gpus(session, gpus);
    while (!allowed && gt_flag(gpus->state, "job_running")) {
        poll(NULL, 0, POLL_MS);
        status = gt_renew_gpus(session, gpus);
    }
    return status;
}

void gt_release_gpus(gt_session *session, gt_reserved_gpus *gpus)
{
    gt_error kept = session->error;
    if (gpus->state)
        update(session, "release", name_reservation(gpus), gpus);
    session->error = kept;
    cJSON_Delete(gpus->state);
    gpus->state = NULL;
}
