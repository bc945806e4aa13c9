#!/bin/sh
# Starts the Triton runner for one engine, vllm or sglang, in that engine's interpreter.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
case "${1:-}" in
vllm) variable=GPUTUNE_VLLM_PYTHON python=${GPUTUNE_VLLM_PYTHON:-python3} ;;
sglang) variable=GPUTUNE_SGLANG_PYTHON python=${GPUTUNE_SGLANG_PYTHON:-python3} ;;
*)
    echo "usage: $0 vllm|sglang [FAMILY]" >&2
    exit 2
    ;;
esac

# Relative paths in the environment were written for the folder that the daemon runs in.
cd -P "/proc/$PPID/cwd" 2>/dev/null || true

if [ -d "$python" ]; then
    python=$python/bin/python
fi
if ! "$python" -S -c 'import sys; sys.exit(sys.version_info < (3, 10))' </dev/null >&2; then
    while read -r _; do
        printf '{"ok":false,"why":"error","message":"%s; set %s to the python that runs %s"}\n' \
            "found no interpreter of Python 3.10 or later" "$variable" "$1"
    done
    exit 1
fi
exec "$python" "$here/engine_runner.py" "$@"
