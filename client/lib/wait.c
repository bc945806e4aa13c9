/* gputune_wait: long polls of `watch`. Jobs outlive the daemon, so a wait outlives a restart. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/reply.h"
#include "client/lib/request.h"
#include "schema/util/text.h"

enum { POLL_MS = 10000, ANSWER_MS = 100, RESTART_MS = 5000, RETRY_MS = 50 };

/* GPUTUNE_TIMEOUT while the job is pending. */
static int read_state(const char *watched, gputune_job *job)
{
    char state[16], detail[sizeof job->message];
    if (!gt_member_text(watched, "state", state, sizeof state)) {
        gt_copy(job->message, sizeof job->message, gputune_strerror(GPUTUNE_PROTOCOL));
        return GPUTUNE_PROTOCOL;
    }
    job->message[0] = '\0';
    if (strcmp(state, "done") == 0)
        return GPUTUNE_OK;
    bool failed = strcmp(state, "failed") == 0;
    gt_append(job->message, sizeof job->message, "job %" PRId64 " %s %s", job->id,
              failed ? "has" : "is", state);
    if (gt_member_text(watched, failed ? "error" : "waiting_for", detail, sizeof detail))
        gt_append(job->message, sizeof job->message, "%s %s", failed ? ":" : ", waiting for",
                  detail);
    return failed || strcmp(state, "cancelled") == 0 ? GPUTUNE_FAILED : GPUTUNE_TIMEOUT;
}

/* Returns when the job has changed since `*revision`, which starts as 0, or after `hold_ms`. */
static int watch(gputune *gt, gputune_job *job, int64_t *revision, int hold_ms)
{
    char params[128], *reply;
    snprintf(params, sizeof params,
             "{\"job\":%" PRId64 ",\"after\":%" PRId64 ",\"timeout\":%d.%03d}", job->id, *revision,
             hold_ms / 1000, hold_ms % 1000);
    int code = gt_call_about(gt, job, "watch", params, hold_ms + ANSWER_MS, &reply);
    if (code == GPUTUNE_OK) {
        *revision = gt_member_int(reply, "revision");
        code = read_state(reply, job);
    }
    gputune_free(reply);
    return code;
}

int gputune_wait(gputune *gt, gputune_job *job, int timeout_ms)
{
    if (!gt || !job || job->id < 0)
        return GPUTUNE_INVALID;
    job->message[0] = '\0';
    if (job->id == 0)
        return GPUTUNE_OK;
    int64_t heard_at = gt_now_ms(), revision = 0;
    int64_t deadline = timeout_ms < 0 ? INT64_MAX : heard_at + timeout_ms;
    for (int64_t left = deadline - heard_at;;) {
        int code = watch(gt, job, &revision, left < POLL_MS ? (int)left : POLL_MS);
        int64_t now = gt_now_ms();
        if (code != GPUTUNE_NO_DAEMON || revision != 0)
            heard_at = now;
        bool restarting = code == GPUTUNE_NO_DAEMON && now - heard_at < RESTART_MS;
        left = deadline - now;
        if (left <= 0 || (code != GPUTUNE_TIMEOUT && !restarting))
            return code;
        if (restarting) {
            revision = 0;
            poll(NULL, 0, RETRY_MS);
        }
    }
}
