# shellcheck shell=bash
# Finds the tools and libraries that a command needs, and installs only those that are missing.

heading() {
    printf '\n== %s\n' "$*"
}

fail() {
    echo "dev: $*" >&2
    exit 1
}

refuse() {
    echo "dev: $*" >&2
    exit 2
}

has_program() {
    command -v "$1" >/dev/null
}

has_library() {
    has_program pkg-config && pkg-config --exists "$1"
}

install_packages() {
    (($# > 0)) || return 0
    has_program apt-get || fail "install the equivalents of these Debian packages: $*"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if ((EUID != 0)); then
        has_program sudo || fail "as root, run: apt-get install $*"
        apt=(sudo "${apt[@]}")
    fi
    heading "Installing $*"
    # One unreachable third-party source should not stop the installation.
    "${apt[@]}" update || echo "dev: going on with the package lists as they are" >&2
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null ||
        fail "could not install: $*"
}

# Each argument is program:NAME:PACKAGE or library:NAME:PACKAGE.
need() {
    local entry kind name package missing=()
    for entry in "$@"; do
        IFS=: read -r kind name package <<<"$entry"
        "has_$kind" "$name" || missing+=("$package")
    done
    install_packages "${missing[@]}"
}

# Arguments are further entries for `need`.
need_toolchain() {
    local builder=()
    has_program make || builder=(program:ninja:ninja-build)
    "${CC:-cc}" -E -include stdio.h - </dev/null &>/dev/null ||
        install_packages gcc libc6-dev
    # Without pkg-config every library would look missing.
    need program:pkg-config:pkg-config
    need program:cmake:cmake "${builder[@]}" library:libuv:libuv1-dev \
        library:sqlite3:libsqlite3-dev library:libcjson:libcjson-dev "$@"
}

# Whether the interpreter $1 has the other arguments, each NAME or NAME==VERSION.
python_has() {
    "$1" - "${@:2}" 2>/dev/null <<'END'
import importlib.metadata, sys
for name, _, wanted in (argument.partition("==") for argument in sys.argv[1:]):
    if wanted not in ("", importlib.metadata.version(name)):
        sys.exit(1)
END
}

# Sets $python to an interpreter with the given packages: python3 if it has them, else .venv's.
need_python() {
    need program:python3:python3
    for python in python3 "$PWD/.venv/bin/python"; do
        if python_has "$python" "$@"; then
            return
        fi
    done
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    heading "Installing $* into .venv"
    python_has "$python" pip || python3 -m venv --clear .venv
    "$python" -m pip install --quiet --disable-pip-version-check \
        --constraint scripts/python-tools.txt "$@"
}
