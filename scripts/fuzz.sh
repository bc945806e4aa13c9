# shellcheck shell=bash
# shellcheck disable=SC2154 # lint.sh sets $llvm

fuzz_targets() {
    find tests/fuzz -name 'fuzz_*.c' | sed 's|.*/fuzz_||; s|\.c$||' | sort | paste -sd ' '
}

has_libfuzzer() {
    has_program "clang-$llvm" && [[ -f $("clang-$llvm" -print-file-name="$1-$(uname -m).a") ]]
}

build_fuzzers() {
    need_toolchain "program:clang-$llvm:clang-$llvm" \
        "libfuzzer:libclang_rt.fuzzer:libclang-rt-$llvm-dev"
    BUILD_TARGET=fuzzers build_in build-fuzz "-DCMAKE_C_COMPILER=clang-$llvm" \
        -DGPUTUNE_SANITIZE=address,undefined,float-cast-overflow,fuzzer-no-link
}

# Runs the target $1 with the corpus $2, which it adds to. The other arguments go to libFuzzer.
fuzz_one() {
    local name=$1 corpus=$2 log=build-fuzz/$1.log
    mkdir -p "$corpus" build-fuzz/findings
    if without_aslr "build-fuzz/tests/bin/fuzz_$name" "${@:3}" -max_len=2048 -timeout=30 \
        -dict=tests/fuzz/words.dict "-artifact_prefix=build-fuzz/findings/$name-" \
        "$corpus" "tests/fuzz/seeds/$name" 2>"$log"; then
        echo "$name: $(grep -a DONE "$log")"
    else
        grep -av '^#[0-9]' "$log" | tail -n 60
        return 1
    fi
}

# The short run of ./dev test --all, from the seeds alone.
test_fuzz() {
    local name status=0
    build_fuzzers
    heading "Fuzzing, briefly"
    rm -rf build-fuzz/brief
    for name in $(fuzz_targets); do
        fuzz_one "$name" "build-fuzz/brief/$name" -seed=1 -runs=20000 -reload=0 || status=1
    done
    return $status
}

run_fuzz() {
    local seconds=${1:-60} names=("${@:2}") name failed=()
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || refuse "fuzz takes whole seconds first, but got: $seconds"
    ((${#names[@]} > 0)) || read -ra names <<<"$(fuzz_targets)"
    for name in "${names[@]}"; do
        [[ -f tests/fuzz/fuzz_$name.c ]] ||
            refuse "unknown fuzz target '$name'; accepted: $(fuzz_targets)"
    done
    build_fuzzers
    heading "Fuzzing for $seconds s each"
    for name in "${names[@]}"; do
        fuzz_one "$name" "build-fuzz/corpus/$name" "-max_total_time=$seconds" || failed+=("$name")
    done
    ((${#failed[@]} == 0)) || fail "found faults in: ${failed[*]}; see build-fuzz/findings/"
}
