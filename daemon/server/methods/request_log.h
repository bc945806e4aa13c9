/* What applications have asked for since the daemon started, in bounded memory. No I/O. */
#pragma once

#include "daemon/jobs/requesters.h"

enum { GT_MAX_REQUEST_VALUES = 64, GT_RECENT_REQUESTS = 32, GT_REMEMBERED_SHAPES = 8192 };

typedef struct {
    char op[GT_NAME_SIZE];
    gt_shape axes; /* without the bucket axis; empty if they could not be read */
    char bucket_axis[GT_NAME_SIZE];
    int64_t values[GT_MAX_REQUEST_VALUES];
    int value_count;
    bool miss;
    int64_t job; /* 0 if it was refused, or all was tuned */
    gt_error refusal;
    gt_requesters requesters;
    int64_t count; /* of requests that were alike */
    double at;
} gt_request_note;

/* For `status`, newest first. Used on the loop. */
typedef struct {
    gt_request_note items[GT_RECENT_REQUESTS];
    int count;
} gt_recent_requests;

/* `note` has one requester. Requests that differ only in their requester share an entry. */
void gt_recent_requests_add(gt_recent_requests *recent, const gt_request_note *note);
cJSON *gt_recent_requests_to_json(const gt_recent_requests *recent);

enum { GT_REMEMBERED_USERS = 256 };

typedef struct {
    uid_t uid;
    double owed; /* shapes granted, less those that time has paid off */
} gt_allowance;

/* Used on the store's thread. {0} is a fresh one. */
typedef struct {
    uint64_t tried[GT_REMEMBERED_SHAPES]; /* a ring, with one hash for each try of a shape */
    size_t tries;
    gt_allowance allowances[GT_REMEMBERED_USERS];
    double paid_at;
} gt_request_limits;

int gt_request_tries(const gt_request_limits *limits, uint64_t shape);
void gt_request_note_try(gt_request_limits *limits, uint64_t shape);
/* The user's, up to date. A newcomer takes the place of whoever owes least. */
gt_allowance *gt_request_allowance(gt_request_limits *limits, uid_t uid, int per_hour, double now);
