/* GPUs that a client keeps for measurements of its own. Used on the loop. */
#pragma once

#include <sys/types.h>

#include "daemon/gpus/devices.h"
#include "daemon/gpus/placement.h"

enum { GT_MAX_RESERVATIONS = 16, GT_RESERVATION_LAPSE_S = 15 };

typedef struct {
    int64_t id;
    uid_t uid;
    gt_need need;
    gt_device_set among;   /* those that it may be given */
    gt_device_set devices; /* 0 while it waits */
    gt_wait wait;
    bool tuning; /* jobs that its user's applications ask for may run on them */
    double renewed_at;
    int locks[GT_MAX_DEVICES];
} gt_reservation;

/* Oldest first. {0} is none. */
typedef struct {
    gt_reservation items[GT_MAX_RESERVATIONS];
    int count;
    int64_t last_id;
} gt_reservations;

/* NULL if there are too many. The caller fills in who wants what. */
gt_reservation *gt_reservations_add(gt_reservations *all);
gt_reservation *gt_reservations_find(gt_reservations *all, int64_t id);
/* Moves the later ones. */
void gt_reservations_remove(gt_reservations *all, gt_reservation *one, gt_devices *devices);

/* Gives free GPUs to those that wait. Returns the GPUs that the rest will get once jobs leave. */
gt_device_set gt_reservations_place(gt_reservations *all, gt_devices *devices);
gt_device_set gt_reservations_held(const gt_reservations *all);
/* The user's reservation, if applications may tune in it now. */
const gt_reservation *gt_reservations_open_to(const gt_reservations *all, uid_t uid);
