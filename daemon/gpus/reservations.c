#include "daemon/gpus/reservations.h"

#include <string.h>
#include <time.h>

#include "daemon/base/util.h"
#include "daemon/gpus/gpu_lock.h"

gt_reservation *gt_reservations_add(gt_reservations *all)
{
    if (all->count == GT_MAX_RESERVATIONS)
        return NULL;
    /* A client of an earlier daemon must not find its number in use. */
    all->last_id = (all->last_id ? all->last_id : (int64_t)time(NULL) * 1000) + 1;
    gt_reservation *one = &all->items[all->count++];
    *one = (gt_reservation){.id = all->last_id, .wait = GT_WAIT_READING};
    return one;
}

gt_reservation *gt_reservations_find(gt_reservations *all, int64_t id)
{
    for (int i = 0; i < all->count; i++)
        if (all->items[i].id == id)
            return &all->items[i];
    return NULL;
}

static void give_back(gt_reservation *one, gt_devices *devices)
{
    for (int i = 0; i < devices->count; i++) {
        if (!gt_device_in(one->devices, i))
            continue;
        gt_gpu_unlock(one->locks[i]);
        devices->items[i].reserved = false;
        devices->items[i].released_at = gt_now();
    }
    one->devices = 0;
}

void gt_reservations_remove(gt_reservations *all, gt_reservation *one, gt_devices *devices)
{
    give_back(one, devices);
    memmove(one, one + 1, (size_t)(all->items + --all->count - one) * sizeof *one);
}

/* All or none. */
static bool take(gt_reservation *one, gt_devices *devices, gt_device_set set)
{
    for (int i = 0; i < devices->count; i++) {
        gt_device *device = &devices->items[i];
        if (!gt_device_in(set, i))
            continue;
        one->locks[i] = -1;
        if (!one->need.lockless && !gt_gpu_lock(device->info.uuid, &one->locks[i])) {
            device->locked = true;
            give_back(one, devices);
            return false;
        }
        device->reserved = true;
        one->devices |= (gt_device_set)1 << i;
    }
    return true;
}

static gt_placement choose(const gt_reservation *one, const gt_devices *devices,
                           gt_device_set spoken_for)
{
    gt_slot slots[GT_MAX_DEVICES];
    gt_devices_slots(devices, slots);
    for (int i = 0; i < devices->count; i++)
        if (!gt_device_in(one->among, i))
            slots[i].kind = GT_DEVICE_CPU; /* never a candidate */
    return gt_place(slots, devices->count, spoken_for, &one->need);
}

gt_device_set gt_reservations_place(gt_reservations *all, gt_devices *devices)
{
    gt_device_set wanted = 0;
    for (gt_reservation *one = all->items; one < all->items + all->count; one++) {
        if (one->devices)
            continue;
        gt_placement placement = choose(one, devices, wanted | gt_reservations_held(all));
        one->wait = placement.wait;
        if (placement.wait != GT_WAIT_NONE)
            wanted |= placement.devices;
        else if (!take(one, devices, placement.devices))
            one->wait = GT_WAIT_DAEMON;
    }
    return wanted & ~gt_reservations_held(all);
}

gt_device_set gt_reservations_held(const gt_reservations *all)
{
    gt_device_set held = 0;
    for (int i = 0; i < all->count; i++)
        held |= all->items[i].devices;
    return held;
}

const gt_reservation *gt_reservations_open_to(const gt_reservations *all, uid_t uid)
{
    for (int i = 0; i < all->count; i++)
        if (all->items[i].uid == uid && all->items[i].tuning && all->items[i].devices)
            return &all->items[i];
    return NULL;
}
