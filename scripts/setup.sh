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

apt_as_root() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" "$@"
}

# One unreachable third-party source should not stop an installation.
update_package_lists() {
    apt_as_root update || echo "dev: going on with the package lists as they are" >&2
}

install_packages() {
    (($# > 0)) || return 0
    has_program apt-get || fail "install the equivalents of these Debian packages: $*"
    ((EUID == 0)) || has_program sudo || fail "as root, run: apt-get install $*"
    heading "Installing $*"
    update_package_lists
    apt_as_root install -y --no-install-recommends "$@" >/dev/null ||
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

# Only unpacked, into .deps/bin: installing Debian's package would also start a Prometheus server.
need_promtool() {
    if has_program promtool || [[ -x .deps/bin/promtool ]]; then
        return
    fi
    has_program apt-get || fail "install promtool, which comes with Prometheus"
    heading "Unpacking promtool into .deps/bin"
    update_package_lists
    local folder package=prometheus
    [[ -z $(apt-cache show promtool 2>/dev/null) ]] || package=promtool
    folder=$(mktemp -d)
    (cd "$folder" && apt-get -qq download $package) || fail "could not download: $package"
    mkdir -p .deps/bin
    dpkg-deb --fsys-tarfile "$folder"/*.deb |
        tar -x -C .deps/bin --strip-components=3 ./usr/bin/promtool
    rm -r "$folder"
}

# Only unpacked, into .deps/slurm, which the tests lay over /usr in namespaces of their own.
# Installing the packages would add users and a key to this machine, and start three services.
need_slurm() {
    [[ ! -d .deps/slurm ]] || return 0
    if ! has_program apt-get; then
        echo "dev: without apt-get, the Slurm tests need an installed Slurm and munge" >&2
        return
    fi
    heading "Unpacking Slurm and munge into .deps/slurm"
    update_package_lists
    local folder archive plan packages program
    plan=$(apt-get --simulate --no-install-recommends install munge slurm-client slurmctld slurmd) ||
        fail "could not find Slurm's packages"
    mapfile -t packages < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
    folder=$(mktemp -d)
    mkdir -p .deps "$folder/root/usr/lib"
    ln -s usr/lib "$folder/root/lib"
    if ((${#packages[@]} > 0)); then
        (cd "$folder" && apt-get -qq download "${packages[@]}") ||
            fail "could not download: ${packages[*]}"
        for archive in "$folder"/*.deb; do
            dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C "$folder/root"
        done
    fi
    # Debian's install scripts would make these links.
    while IFS= read -r program; do
        ln -s "${program##*/}" "${program%-wlm}"
    done < <(find "$folder/root/usr" -path '*bin/*-wlm')
    mv "$folder/root/usr" .deps/slurm
    rm -r "$folder"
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
    "$python" -m pip install --quiet --disable-pip-version-check --no-compile \
        --constraint scripts/python-tools.txt "$@"
}

# As need_python, at the versions in python-tools.txt.
need_pinned_python() {
    local pinned
    mapfile -t pinned < <(IFS='|' && grep -E "^($*)==" scripts/python-tools.txt)
    need_python "${pinned[@]}"
}

# Unpacks the wheel of the requirement $2 into the folder $1, without what it depends on.
# The other arguments go to pip.
unpack_wheel() {
    heading "Unpacking $2 into $1"
    rm -rf "$1.partial"
    "$python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
        --only-binary=:all: --target "$1.partial" "${@:2}" || fail "could not download: $2"
    mv "$1.partial" "$1"
}

# The Triton releases that the newest vLLM and SGLang install.
need_tritons() {
    local version
    for version in 3.8.0 3.9.0; do
        [[ -d .deps/triton/$version ]] || unpack_wheel .deps/triton/$version triton==$version
    done
}

# The engines are only read, so any build of them will do, and their compiled parts can go.
need_engine_sources() {
    local release folder
    for release in vllm==0.24.0 vllm==0.35.0 sglang==1.0.1; do
        folder=.deps/releases/${release/==/-}
        [[ ! -d $folder ]] || continue
        unpack_wheel "$folder" $release --python-version=3.12 --ignore-requires-python \
            --platform=manylinux_2_{28,34}_x86_64
        find "$folder" -type f \( -name '*.so' -o -name '*.cubin' -o -size +10M \) -delete
    done
}
