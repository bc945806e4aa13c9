# shellcheck shell=bash
# shellcheck disable=SC2154 # need_python sets $python

# Other versions format and warn differently. Debian 12 and Ubuntu 24.04 both have this one.
llvm=14

# The project's files that match any of the given name patterns, each ended by a NUL.
project_files() {
    local pattern names=(-false)
    for pattern in "$@"; do
        names+=(-o -name "$pattern")
    done
    find . \( -path './build' -o -path './build-*' -o -path './shared' -o -name '.?*' \) -prune \
        -o -type f \( "${names[@]}" \) -print0 | sort -z
}

lint_format() {
    project_files '*.c' '*.h' '*.cu' '*.cuh' | xargs -0 "clang-format-$llvm" --dry-run --Werror
}

# Lists the sources that this machine compiles, and writes a database with one command for each:
# given two, clang-tidy wrongly reports every va_list in the second as uninitialised.
tidy_sources() {
    "$python" - <<'END'
import json, pathlib
build = pathlib.Path("build-lint").resolve()
entries = {e["file"]: e for e in json.loads((build / "compile_commands.json").read_text())}
(build / "tidy").mkdir(exist_ok=True)
(build / "tidy/compile_commands.json").write_text(json.dumps(list(entries.values())))
print(*(f for f in entries if build not in pathlib.Path(f).resolve().parents), sep="\0", end="")
END
}

lint_tidy() {
    tidy_sources | xargs -0 -n 1 -P "$(nproc)" "clang-tidy-$llvm" -p build-lint/tidy --quiet 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint_ruff() {
    "$python" -m ruff check . && "$python" -m ruff format --check .
}

lint_mypy() {
    local sources
    mapfile -d '' sources < <(project_files '*.py' | grep -zv '^\./tests/')
    "$python" -m mypy "${sources[@]}"
}

lint_shellcheck() {
    project_files '*.sh' '*.bash.in' postinst prerm postrm |
        xargs -0 shellcheck --external-sources dev .ci/run
}

run_lint() {
    need_toolchain library:check:check program:shellcheck:shellcheck \
        "program:clang-format-$llvm:clang-format-$llvm" "program:clang-tidy-$llvm:clang-tidy-$llvm"
    local check failed=()
    # mypy reads the types of the last three.
    need_pinned_python mypy ruff torch triton transformers
    build_in build-lint -DGPUTUNE_WERROR=ON
    for check in format ruff mypy shellcheck tidy; do
        heading "Lint: $check"
        "lint_$check" || failed+=("$check")
    done
    ((${#failed[@]} == 0)) || fail "lint failed: ${failed[*]}"
    heading "Lint is clean"
}
