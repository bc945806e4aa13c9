#include "daemon/tune/core/builds.h"

#include <stdlib.h>

void gt_builds_free(gt_builds *builds)
{
    for (int i = 0; i < builds->count; i++)
        free(builds->items[i].message);
    free(builds->items);
    gt_hash_index_free(&builds->makers);
    gt_hash_index_free(&builds->proven);
}

int gt_builds_pending(const gt_builds *builds)
{
    return builds->count - builds->settled;
}

static uint64_t piece(const gt_builds *builds, int shape, const gt_point *point, int group)
{
    const gt_ledger *ledger = builds->ledger;
    return gt_mix(gt_space_part(&ledger->space, point, group, true), ledger->shapes[shape].code);
}

static uint64_t config_piece(const gt_builds *builds, int shape, int config, int group)
{
    const gt_config_record *record = &builds->ledger->configs[config];
    uint64_t key = piece(builds, shape, &record->point, group);
    return record->on_grid ? key : gt_mix(key, (uint64_t)config);
}

static bool needs_no_build(const gt_builds *builds, uint64_t key)
{
    return !builds->workers || gt_hash_index_get(&builds->proven, key) != GT_NONE;
}

static gt_code_state piece_state(const gt_builds *builds, uint64_t key)
{
    if (needs_no_build(builds, key))
        return GT_CODE_READY;
    int maker = gt_hash_index_get(&builds->makers, key);
    if (maker == GT_NONE)
        return GT_CODE_MISSING;
    if (maker >= builds->settled)
        return GT_CODE_PENDING;
    return builds->items[maker].why ? GT_CODE_MISSING : GT_CODE_READY;
}

gt_code_state gt_builds_state(const gt_builds *builds, int shape, const gt_point *point)
{
    gt_code_state state = GT_CODE_READY;
    for (int group = 0; group < builds->ledger->space.group_count; group++) {
        gt_code_state part = piece_state(builds, piece(builds, shape, point, group));
        if (part == GT_CODE_PENDING)
            return part;
        if (part == GT_CODE_MISSING)
            state = part;
    }
    return state;
}

/* Makes the build that is about to be added the maker of a piece. */
static void claim(gt_builds *builds, uint64_t key)
{
    gt_hash_index_set(&builds->makers, key, builds->count);
}

static const gt_queued_build *add_build(gt_builds *builds, int shape, int config)
{
    for (int group = 0; group < builds->ledger->space.group_count; group++) {
        uint64_t key = config_piece(builds, shape, config, group);
        if (piece_state(builds, key) == GT_CODE_MISSING)
            claim(builds, key);
    }
    builds->items = gt_add_slot(builds->items, builds->count, sizeof *builds->items);
    builds->items[builds->count] = (gt_queued_build){.shape = shape, .config = config};
    return &builds->items[builds->count++];
}

void gt_builds_request(gt_builds *builds, int shape, int config)
{
    for (int group = 0; group < builds->ledger->space.group_count; group++)
        if (piece_state(builds, config_piece(builds, shape, config, group)) == GT_CODE_MISSING) {
            add_build(builds, shape, config);
            return;
        }
}

const gt_queued_build *gt_builds_obstacle(gt_builds *builds, int shape, int config)
{
    for (int group = 0; group < builds->ledger->space.group_count; group++) {
        uint64_t key = config_piece(builds, shape, config, group);
        if (needs_no_build(builds, key))
            continue;
        int maker = gt_hash_index_get(&builds->makers, key);
        const gt_queued_build *build = maker == GT_NONE ? NULL : &builds->items[maker];
        if (build &&
            (!build->finished || (build->why && build->config == config && build->shape == shape)))
            return build;
        if (!build || build->why) {
            claim(builds, key);
            return add_build(builds, shape, config);
        }
    }
    return NULL;
}

void gt_builds_prove(gt_builds *builds, int shape, int config)
{
    for (int group = 0; group < builds->ledger->space.group_count; group++)
        gt_hash_index_set(&builds->proven, config_piece(builds, shape, config, group), 1);
}

void gt_builds_abandon(gt_builds *builds)
{
    for (int i = builds->settled; i < builds->count; i++)
        builds->items[i] = (gt_queued_build){.shape = GT_NONE,
                                             .config = GT_NONE,
                                             .finished = true,
                                             .why = GT_WHY_ERROR,
                                             .message = builds->items[i].message};
    builds->taken = builds->settled = builds->count;
}

bool gt_builds_take(gt_builds *builds, gt_compile *compile)
{
    if (builds->taken == builds->count)
        return false;
    const gt_queued_build *build = &builds->items[builds->taken];
    compile->ticket = builds->taken++;
    compile->shape = builds->ledger->shapes[build->shape].shape;
    compile->config = builds->ledger->configs[build->config].config;
    return true;
}

void gt_builds_finish(gt_builds *builds, int ticket, gt_why why, const char *message)
{
    if (ticket < 0 || ticket >= builds->taken || builds->items[ticket].finished)
        return;
    gt_queued_build *build = &builds->items[ticket];
    build->finished = true;
    if (why == GT_WHY_INVALID || why == GT_WHY_COMPILE) {
        build->why = why;
        build->message = gt_duplicate(message);
    }
}
