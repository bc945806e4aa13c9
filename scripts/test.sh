# shellcheck shell=bash
# shellcheck disable=SC2154 # need_python sets $python

has_gpu() {
    [[ -e /dev/nvidiactl || $(timeout 30 nvidia-smi -L 2>/dev/null) == GPU* ]]
}

test_units() {
    heading "Unit tests in $1/"
    # Check prints its counts only in verbose mode; the filter drops what else ctest adds there.
    ctest --test-dir "$1" --verbose --no-tests=error --parallel "$(nproc)" |
        sed -E -e '/^[0-9]+: (Test command|Working Directory|Test timeout|Running suite)/d' \
            -e '/^(Internal|Update|Updating|Added|Constructing|Done|Checking|test | +Start|$)/d' \
            -e 's/^[0-9]+: //'
}

# Runs the unit tests of the build folder $1, then pytest with the other arguments.
test_build() {
    local status=0
    test_units "$1" || status=1
    heading "System tests against $1/"
    # Tests spend half their time waiting, so each core takes two. A file stays in one process,
    # for its fixtures, and files start in the order given, so that the wheel's build is not last.
    GPUTUNE_BUILD=$PWD/$1 "$python" -m pytest --numprocesses $((2 * $(nproc))) --maxprocesses 16 \
        --dist loadfile --no-loadscope-reorder "${@:2}" || status=1
    return $status
}

# Reports go to files, so that one from a daemon or runner in the background is not missed.
test_sanitized_build() {
    local reports=$PWD/$1/sanitizer-reports status=0
    rm -rf "$reports"
    mkdir "$reports"
    # The CUDA driver maps memory inside ASan's shadow gap. gcc's UBSan writes only to stderr, so
    # it aborts, and ASan files a report of that.
    ASAN_OPTIONS="protect_shadow_gap=0:handle_abort=1:log_path='$reports/asan'" \
        UBSAN_OPTIONS="abort_on_error=1:log_path='$reports/ubsan'" \
        test_build "$1" tests/system --without-torch -rfE || status=1
    if grep -rhE -A 40 'ERROR: [A-Za-z]+Sanitizer|runtime error:' "$reports"; then
        status=1
    fi
    return $status
}

# Some sanitizers cannot cope with every kernel's address randomisation.
without_aslr() {
    if setarch -R true 2>/dev/null; then
        setarch -R "$@"
    else
        "$@"
    fi
}

# Readers race a publisher.
test_races() {
    local folder=build-tsan
    BUILD_TARGET=test_client_safety build_in $folder -DGPUTUNE_SANITIZE=thread
    heading "libgputune under ThreadSanitizer"
    TSAN_OPTIONS=halt_on_error=1 without_aslr $folder/tests/bin/test_client_safety
}

need_deployment_tools() {
    need program:mandoc:mandoc program:dpkg-shlibdeps:dpkg-dev program:file:file \
        program:systemd-analyze:systemd program:ip:iproute2
    # The Slurm tests skip for other users.
    ((EUID != 0)) || need_slurm
}

run_test() {
    [[ $* == "" || $* == --all ]] || refuse "'test' takes only --all, but got: $*"
    need_toolchain library:check:check program:mpirun:openmpi-bin library:ompi-c:libopenmpi-dev
    need_deployment_tools
    need_pinned_python jsonschema kubernetes-validate numpy pytest pytest-xdist scikit-build-core \
        torch transformers triton msgspec pillow
    need_tritons
    need_engine_sources
    need_promtool
    # Many images set this, and then each of the tests' processes would compile torch anew.
    unset PYTHONDONTWRITEBYTECODE
    local failed=()
    build_in build
    test_build build tests/deploy tests/system || failed+=(build/)
    if [[ $* == --all ]]; then
        build_in build-asan -DGPUTUNE_SANITIZE=address,undefined
        test_sanitized_build build-asan || failed+=(build-asan/)
        # It takes a minute, on the core that the next two leave idle.
        build/tests/bin/simulation 100000 >build/simulation.log 2>&1 &
        local simulation=$!
        test_races || failed+=(build-tsan/)
        test_fuzz || failed+=(build-fuzz/)
        heading "The tuner's long simulation"
        wait $simulation || failed+=(simulation)
        cat build/simulation.log
    fi
    heading "GPU tests: skipped here; ./dev gpu-test runs them on a machine with a GPU"
    ((${#failed[@]} == 0)) || fail "tests failed in: ${failed[*]}"
}

# One for each core, as far as the GPU has 6 GiB for each.
gpu_test_processes() {
    local memory_mib
    memory_mib=$(nvidia-smi --id=0 --query-gpu=memory.total --format=csv,noheader,nounits) || true
    [[ $memory_mib =~ ^[0-9]+$ ]] || memory_mib=0
    printf '%s\n' "$(nproc)" $((memory_mib / 6144)) | sort -n | head -n 1
}

run_gpu_test() {
    if ! has_gpu; then
        echo "GPU tests: SKIPPED, because this machine has no NVIDIA GPU"
        return
    fi
    run_build
    need_python pytest pytest-xdist
    local pytest=("$python" -m pytest tests/gpu --durations=12 "$@") shared=0 alone=0
    export GPUTUNE_BUILD=$PWD/build
    heading "Tests that share the GPU"
    "${pytest[@]}" -m 'not alone' -n "$(gpu_test_processes)" --dist loadgroup || shared=$?
    heading "Tests that need the GPU to themselves"
    "${pytest[@]}" -m alone || alone=$?
    # Status 5 means that the arguments chose no test of that kind.
    [[ $shared$alone =~ ^(00|05|50)$ ]] || fail "GPU tests failed"
}

# Benchmarks are the scripts that can run on their own; the other files there are their helpers.
benchmark_names() {
    { grep -ls '__main__' tests/bench/*.py || true; } | sed 's|.*/||; s|\.py$||' | paste -sd ' '
}

run_bench() {
    (($# > 0)) || refuse "bench needs a name; accepted: $(benchmark_names)"
    local script=tests/bench/$1.py
    [[ -f $script ]] || refuse "unknown benchmark '$1'; accepted: $(benchmark_names)"
    run_build
    need program:python3:python3
    mkdir -p build/bench
    GPUTUNE_BUILD=$PWD/build python3 "$script" "${@:2}"
}
