# shellcheck shell=bash

show_and_run() {
    local word line=
    for word in "$@"; do
        [[ $word == *" "* ]] && word="\"$word\""
        line+=" $word"
    done
    printf '\n$%s\n' "$line"
    "$@"
}

cuda_runner_works() {
    local reply
    reply=$(timeout 60 build/bin/gputune-cuda-runner 2>/dev/null \
        <<<'{"do":"hello","protocol":1,"op":"fused_moe"}') || return 1
    [[ $reply == *'"ok":true'* ]]
}

stop_demo_daemon() {
    if [[ -n ${demo_daemon:-} ]]; then
        kill "$demo_daemon" 2>/dev/null || true
        wait "$demo_daemon" || true
    fi
    rm -rf "$demo_folder"
}

start_demo_daemon() {
    # Not under $TMPDIR, which may be too long for a socket's path.
    demo_folder=$(mktemp -d /tmp/gputune-demo.XXXXXX)
    trap stop_demo_daemon EXIT
    export GPUTUNE_SOCKET=$demo_folder/socket
    gputuned --state-dir "$demo_folder/state" --socket "$GPUTUNE_SOCKET" 2>"$demo_folder/log" &
    demo_daemon=$!
    local tries
    for ((tries = 0; tries < 300; tries++)); do
        if tunectl status &>/dev/null; then
            return
        fi
        kill -0 "$demo_daemon" 2>/dev/null || break
        sleep 0.1
    done
    cat "$demo_folder/log" >&2
    fail "the daemon did not start"
}

run_demo() {
    run_build
    PATH=$PWD/build/bin:$PATH
    local op=cpu_gemm shape=(n=512 k=512) options=(--budget 10s)
    if cuda_runner_works; then
        # The GPU may also be driving a display.
        op=fused_moe options=(--budget 60s --share)
        shape=(experts=8 topk=2 hidden=4096 intermediate=1792 dtype=bf16)
        heading "Tuning a Mixtral layer on the GPU"
    else
        heading "No usable GPU or no CUDA toolkit: tuning a matrix product on the CPU"
    fi
    start_demo_daemon
    show_and_run tunectl tune "$op" "${shape[@]}" "${options[@]}" --wait
    show_and_run tunectl list
    heading "Looking up a size of 100 from C, through libgputune"
    show_and_run gputune-lookup-example "$op" "${shape[*]}" 100
}
