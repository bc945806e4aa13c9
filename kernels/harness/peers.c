#include "kernels/harness/peers.h"

#include <stdlib.h>
#include <string.h>

static gt_why open_peer(gt_harness *harness, int ordinal, gt_error *error)
{
    gt_harness *peer = calloc(1, sizeof *peer);
    if (!peer)
        return gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    peer->ordinal = ordinal;
    gt_why why = gt_harness_open(peer, harness->modules.cache_dir, error);
    if (!why && strcmp(peer->gpu.name, harness->gpu.name) != 0)
        why = gt_refuse(GT_WHY_ERROR, error, "the GPUs must be of one kind, not %s and %s",
                        harness->gpu.name, peer->gpu.name);
    if (why)
        free(peer);
    else
        harness->peers[ordinal] = peer;
    return why;
}

static gt_why connect(const gt_harness *harness, int from, int to, gt_error *error)
{
    gt_harness_enter(harness, from);
    CUresult result = gt_cu.cuCtxEnablePeerAccess(harness->peers[to]->context, 0);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED || !gt_cuda_status(result, "", error))
        return GT_WHY_NONE;
    return gt_refuse(GT_WHY_ERROR, error, "GPU %d cannot reach the memory of GPU %d%s", from, to,
                     error->message);
}

static gt_why open_and_connect(gt_harness *harness, int gpus, gt_error *error)
{
    for (int ordinal = 1; ordinal < gpus; ordinal++)
        if (!harness->peers[ordinal])
            GT_TRY(open_peer(harness, ordinal, error));
    for (int from = 0; from < gpus; from++)
        for (int to = 0; to < gpus; to++)
            if (from != to)
                GT_TRY(connect(harness, from, to, error));
    harness->gpus = gpus;
    return GT_WHY_NONE;
}

gt_why gt_harness_span(gt_harness *harness, int gpus, gt_error *error)
{
    int visible;
    GT_TRY_CUDA(cuDeviceGetCount, &visible);
    if (gpus > visible)
        return gt_refuse(GT_WHY_ERROR, error, "this shape needs %d GPUs, and the runner has %d",
                         gpus, visible);
    gt_why why = open_and_connect(harness, gpus, error);
    gt_harness_enter(harness, 0);
    return why;
}
