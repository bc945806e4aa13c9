# shellcheck shell=bash

# Configures and builds the folder $1. The other arguments go to CMake.
# $BUILD_TARGET, if set, is the only target to build.
build_in() {
    local folder=$1 options=("${@:2}") build=(--parallel "$(nproc)")
    [[ -z ${BUILD_TARGET:-} ]] || build+=(--target "$BUILD_TARGET")
    heading "Building in $folder/"
    if [[ ! -f $folder/CMakeCache.txt ]] && has_program ninja; then
        options+=(-G Ninja)
    fi
    cmake -S . -B "$folder" --log-level=NOTICE "${options[@]}" >/dev/null
    # Progress lines would fill a log; a terminal overwrites them.
    if [[ -t 1 ]]; then
        cmake --build "$folder" "${build[@]}"
    else
        cmake --build "$folder" "${build[@]}" | sed '/^\[[ 0-9/%]*\] /d'
    fi
}

run_build() {
    need_toolchain
    build_in build
}
