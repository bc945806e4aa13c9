#!/bin/bash
# Tunes one shard of a sweep, and leaves its winners in a folder that all nodes can reach.
# It is a task of a Slurm array, or a pod of indexed-job.yaml (docs/operators/fleets.md).
#
#   sbatch --array=0-7 --gpus=1 array-job.sh /shared/winners fused_moe --model ./Mixtral-8x7B
#
# All after the folder goes to `tunectl tune`. To repeat some tasks of that array, set
# GPUTUNE_SHARDS=8. GPUTUNE_OPS names a folder of your own ops.
#
#SBATCH --job-name=gputune
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
set -euo pipefail

refuse() {
    echo "array-job.sh: $*" >&2
    exit 2
}

(($# >= 2)) || refuse "usage: sbatch --array=0-7 array-job.sh WINNERS_DIR OP [SHAPES AND OPTIONS]"
pool=$1
shift

index=${SLURM_ARRAY_TASK_ID:-${JOB_COMPLETION_INDEX:-}}
[[ $index ]] || refuse "this is no array task; submit it with sbatch --array=0-7, or --array=0"
shards=${GPUTUNE_SHARDS:-}
if [[ -z $shards && ${SLURM_ARRAY_TASK_ID:-} ]]; then
    shards=${SLURM_ARRAY_TASK_COUNT:?} first=${SLURM_ARRAY_TASK_MIN:?} last=${SLURM_ARRAY_TASK_MAX:?}
    ((first <= 1 && last - first + 1 == shards)) ||
        refuse "the array is no plain range from 0 or 1; set GPUTUNE_SHARDS to the number of shards"
fi
[[ $shards =~ ^[1-9][0-9]*$ ]] || refuse "GPUTUNE_SHARDS must be the number of shards, not '$shards'"
# Found out now, not after hours of tuning.
{ mkdir -p -- "$pool" && [[ -w $pool ]]; } || refuse "cannot write in $pool"
pool=$(realpath -- "$pool")

# SQLite needs a local disk, which TMPDIR on a cluster may not be.
state=$(mktemp -d "${GPUTUNE_SCRATCH:-/tmp}/gputune-shard.XXXXXX")
tunectl=(tunectl --local "$state")
[[ -z ${GPUTUNE_OPS:-} ]] || tunectl+=(--ops "$GPUTUNE_OPS")

# Earlier sweeps' winners take part, so that a worse config cannot replace them by being newer.
if [[ $(find "$pool" -name '*.json' -print -quit) ]]; then
    "${tunectl[@]}" import "$pool" >/dev/null || echo "array-job.sh: going on without those" >&2
fi

# The time limit and a cancellation both leave a grace period, in which finished shapes are saved.
"${tunectl[@]}" tune --shard "$index/$shards" "$@" &
tuning=$!
trap 'kill "$tuning" 2>/dev/null || true' TERM
status=0
wait "$tuning" || status=$?
trap '' TERM
wait

exported=0
"${tunectl[@]}" export --format gputune "$pool" || exported=$?
# 3 says that there was nothing to export.
if ((exported != 0 && exported != 3)); then
    echo "array-job.sh: the results remain in $state on $HOSTNAME" >&2
    exit "$exported"
fi
rm -rf "$state"
exit "$status"
