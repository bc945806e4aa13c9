/* The rigs of further GPUs, for a shape that has a rank on each. */
#include <stdlib.h>
#include <string.h>

#include "kernels/runner/cuda/rig.h"

gt_rig *gt_rig_enter(const gt_rig *rig, int ordinal)
{
    gt_cu.cuCtxSetCurrent(rig->peers[ordinal]->context);
    return rig->peers[ordinal];
}

static gt_why open_peer(gt_rig *rig, int ordinal, gt_error *error)
{
    gt_rig *peer = calloc(1, sizeof *peer);
    if (!peer)
        return gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    peer->ordinal = ordinal;
    gt_why why = gt_rig_open(peer, rig->modules.cache_dir, error);
    if (!why && strcmp(peer->gpu.name, rig->gpu.name) != 0)
        why = gt_refuse(GT_WHY_ERROR, error, "the GPUs must be of one kind, not %s and %s",
                        rig->gpu.name, peer->gpu.name);
    if (why)
        free(peer);
    else
        rig->peers[ordinal] = peer;
    return why;
}

static gt_why connect(const gt_rig *rig, int from, int to, gt_error *error)
{
    gt_rig_enter(rig, from);
    CUresult result = gt_cu.cuCtxEnablePeerAccess(rig->peers[to]->context, 0);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED || !gt_cuda_status(result, "", error))
        return GT_WHY_NONE;
    return gt_refuse(GT_WHY_ERROR, error, "GPU %d cannot reach the memory of GPU %d%s", from, to,
                     error->message);
}

static gt_why open_and_connect(gt_rig *rig, int gpus, gt_error *error)
{
    for (int ordinal = 1; ordinal < gpus; ordinal++)
        if (!rig->peers[ordinal])
            GT_TRY(open_peer(rig, ordinal, error));
    for (int from = 0; from < gpus; from++)
        for (int to = 0; to < gpus; to++)
            if (from != to)
                GT_TRY(connect(rig, from, to, error));
    rig->gpus = gpus;
    return GT_WHY_NONE;
}

gt_why gt_rig_span(gt_rig *rig, int gpus, gt_error *error)
{
    int visible;
    GT_TRY_CUDA(cuDeviceGetCount, &visible);
    if (gpus > visible)
        return gt_refuse(GT_WHY_ERROR, error, "this shape needs %d GPUs, and the runner has %d",
                         gpus, visible);
    gt_why why = open_and_connect(rig, gpus, error);
    gt_rig_enter(rig, 0);
    return why;
}
