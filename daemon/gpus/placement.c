#include "daemon/gpus/placement.h"

#include <string.h>

static gt_wait obstacle(const gt_slot *slots, int index, gt_device_set reserved,
                        const gt_need *need)
{
    const gt_slot *slot = &slots[index];
    if (slot->kind != need->kind || (need->name && strcmp(need->name, slot->name) != 0) ||
        (slot->memory_bytes > 0 && slot->memory_bytes < need->memory_bytes) ||
        gt_device_in(need->avoided, index))
        return GT_WAIT_IMPOSSIBLE;
    if (slot->taken || gt_device_in(reserved, index))
        return GT_WAIT_TURN;
    if (!slot->current)
        return GT_WAIT_READING;
    if (slot->faulty)
        return GT_WAIT_RECOVERY;
    if (slot->locked && !need->lockless)
        return GT_WAIT_DAEMON;
    if (slot->busy && !need->share && !gt_device_in(need->beside_requesters, index))
        return GT_WAIT_BUSY;
    if (slot->free_bytes >= 0 && slot->free_bytes < need->memory_bytes)
        return GT_WAIT_MEMORY;
    return GT_WAIT_NONE;
}

/* The readiest devices of one name. The job waits for the least ready of them. */
static gt_placement place_on(const char *name, const gt_slot *slots, int slot_count,
                             gt_device_set reserved, const gt_need *need)
{
    gt_device_set chosen = 0;
    int missing = need->count;
    for (int wait = GT_WAIT_NONE; wait > GT_WAIT_IMPOSSIBLE; wait--) {
        /* Even a job that may share takes a quiet GPU first. */
        for (int pass = 0; pass < 2 * slot_count; pass++) {
            int i = pass % slot_count;
            if (slots[i].busy != (pass >= slot_count) || strcmp(slots[i].name, name) != 0 ||
                (int)obstacle(slots, i, reserved, need) != wait)
                continue;
            chosen |= (gt_device_set)1 << i;
            if (--missing == 0)
                return (gt_placement){(gt_wait)wait, wait >= GT_WAIT_TURN ? chosen : 0};
        }
    }
    return (gt_placement){GT_WAIT_IMPOSSIBLE, 0};
}

gt_placement gt_place(const gt_slot *slots, int slot_count, gt_device_set reserved,
                      const gt_need *need)
{
    gt_placement best = {GT_WAIT_IMPOSSIBLE, 0};
    for (int i = 0; i < slot_count; i++) {
        if (i > 0 && strcmp(slots[i].name, slots[i - 1].name) == 0)
            continue;
        gt_placement placement = place_on(slots[i].name, slots, slot_count, reserved, need);
        if (placement.wait > best.wait)
            best = placement;
    }
    return best;
}

int gt_foreign_processes(int listed, int recognised, int hidden)
{
    int ours = recognised > 0 ? recognised : hidden;
    return listed > ours ? listed - ours : 0;
}

int gt_compile_share(int workers, int running)
{
    if (running <= 1 || workers == 0)
        return workers;
    return workers > running ? workers / running : 1;
}
