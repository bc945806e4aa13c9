#include "daemon/queue/assign.h"

gt_assignment gt_assign(const gt_slot *slots, int slot_count, gt_device_set reserved,
                        const gt_need *need, int most)
{
    gt_placement next = gt_place(slots, slot_count, reserved, need);
    gt_assignment result = {.wait = next.wait, .withheld = next.devices};
    gt_need more = *need;
    more.share = more.lockless = false;
    more.beside_requesters = 0;
    while (next.wait == GT_WAIT_NONE) {
        result.parts[result.count++] = next.devices;
        result.withheld |= next.devices;
        if (result.count == most)
            break;
        more.name = slots[__builtin_ctzll(next.devices)].name;
        next = gt_place(slots, slot_count, reserved | result.withheld, &more);
        /* A reading takes a moment, and dividing the shapes anew takes far longer. */
        if (next.wait == GT_WAIT_READING)
            return (gt_assignment){.wait = GT_WAIT_READING,
                                   .withheld = result.withheld | next.devices};
    }
    return result;
}
