"""libgputune against a real daemon, and as other programs link it."""

import ctypes
import json
import os
import shutil
import signal

import pytest
from harness import BUILD, PATIENCE_S, ROOT, eventually
from library_harness import LIBRARY, needed_libraries, run, skip_if_sanitized

EXAMPLE = BUILD / "bin/gputune-lookup-example"
BAD_INPUT, NO_WINNER = 2, 3
OK, TIMEOUT, REFUSED = 0, 5, 6


def look_up(node, *arguments, prefix=()):
    return run(*prefix, EXAMPLE, *arguments, env=os.environ | {"GPUTUNE_SOCKET": str(node.socket)})


class Reader:
    """The library in this process, as a long-running server would hold it."""

    def __init__(self, library, socket):
        self.library = library
        self.handle, self.table = ctypes.c_void_p(), ctypes.c_void_p()
        assert library.gputune_open(bytes(socket), 0, ctypes.byref(self.handle)) == OK
        assert library.gputune_bind(self.handle, b"toy", b"", None, ctypes.byref(self.table)) == OK

    def served(self, tokens):
        config, text = (ctypes.c_int64 * 320)(), ctypes.create_string_buffer(256)
        self.library.gputune_lookup(self.table, ctypes.c_int64(tokens), config)
        self.library.gputune_format(config, text, ctypes.c_size_t(len(text)))
        return text.value.decode()

    def call(self, method, timeout_ms=PATIENCE_S * 1000, **params):
        reply = ctypes.c_char_p()
        request = json.dumps(params, indent=2).encode()
        code = self.library.gputune_call(
            self.handle, method.encode(), request, timeout_ms, ctypes.byref(reply)
        )
        answer = reply.value and json.loads(reply.value)
        self.library.gputune_free(reply)
        return code, answer


@pytest.fixture
def reader(node):
    skip_if_sanitized()
    reader = Reader(ctypes.CDLL(str(LIBRARY)), node.socket)
    yield reader
    reader.library.gputune_close(reader.handle)


def test_example_agrees_with_get(daemon):
    daemon.tune(shapes={"tokens": 16, "hidden": 128, "dtype": "fp16"})
    config = daemon.get(tokens=9, hidden=128, dtype="half")["config"]
    found = look_up(daemon, "toy", "DTYPE=torch.float16 Hidden=128", "9")
    assert found.stdout.split() == [f"{name}={value}" for name, value in sorted(config.items())]

    missed = look_up(daemon, "toy", "dtype=fp16 hidden=128", "17")
    assert (missed.returncode, missed.stdout) == (NO_WINNER, "")
    assert "covers 17" in missed.stderr
    assert look_up(daemon, "toy", "hidden", "9").returncode == BAD_INPUT


def test_winners_outlive_daemon_and_manifest(daemon, toy):
    daemon.tune()
    daemon.stop(signal.SIGKILL)
    assert look_up(daemon, "toy", "", "9").stdout == "a=3 b=2\n"
    (toy.folder / "op.json").unlink()
    shutil.rmtree(daemon.socket.parent)
    assert "no usable snapshot" in look_up(daemon, "toy", "", "9").stderr
    daemon.start()
    assert look_up(daemon, "toy", "", "9").stdout == "a=3 b=2\n"


def test_reader_follows_the_daemon_through_its_life(node, toy, reader):
    assert reader.served(16) == ""
    node.start().tune()
    eventually(lambda: reader.served(16) == "a=3 b=2", "the first winner")

    node.process.send_signal(signal.SIGSTOP)
    try:
        assert reader.served(16) == "a=3 b=2"
        assert reader.call("status", timeout_ms=50) == (TIMEOUT, None)
    finally:
        node.process.send_signal(signal.SIGCONT)

    node.stop(signal.SIGKILL)
    assert reader.served(16) == "a=3 b=2"
    toy.script(best={"a": 1, "b": 3})
    node.start().tune()
    assert reader.served(16) == "a=1 b=3"


def test_call_returns_results_and_errors(daemon, reader):
    code, answer = reader.call("tune", op="toy", shapes={"tokens": 4})
    assert code == OK
    daemon.wait(answer["job"])
    assert reader.call("get", op="toy", shape={"tokens": 3}) == (OK, daemon.get(tokens=3))
    assert reader.served(3) == "a=3 b=2"
    code, error = reader.call("get", op="toy", shape={"tokens": 5})
    assert (code, error["code"]) == (REFUSED, NO_WINNER)


def test_only_the_sockets_folder_is_needed_and_only_to_read(daemon):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or run(*unshare, "true").returncode != 0:
        pytest.skip("this machine does not allow mount namespaces")
    daemon.tune()
    script = 'mount --bind -o ro "$1" "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    prefix = [*unshare, "sh", "-c", script, "sh", daemon.socket.parent, daemon.state]
    found = look_up(daemon, "toy", "", "9", prefix=prefix)
    assert found.stdout == "a=3 b=2\n", found.stderr


def test_library_needs_libc_alone_and_exports_its_header():
    skip_if_sanitized()
    assert [name for name in needed_libraries() if not name.startswith("ld-")] == ["libc.so.6"]
    symbols = run("nm", "--dynamic", "--defined-only", LIBRARY, check=True).stdout.split()[2::3]
    header = (ROOT / "client/include/gputune.h").read_text()
    assert len(symbols) == header.count("\nGPUTUNE_API ")
    assert all(name.startswith("gputune_") and f"{name}(" in header for name in symbols)


@pytest.mark.parametrize(
    ("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++11")]
)
def test_example_links_statically(compiler, language, standard, tmp_path):
    skip_if_sanitized()
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    sources = ["-x", language, ROOT / "client/examples/lookup.c", "-x", "none"]
    library = ["-I", ROOT / "client/include", BUILD / "lib/libgputune.a"]
    built = run(compiler, *flags, *sources, *library, "-o", tmp_path / "lookup")
    assert built.returncode == 0, built.stderr


def test_lookups_follow_an_imported_table(daemon):
    def replace_table(sizes):
        place = {"op": "toy", "target": "Toy"}
        rows = [place | {"shape": {"tokens": t}, "config": {"a": t}} for t in sizes]
        daemon.call("import", rows=rows, source="table", merge="replace")

    daemon.tune(shapes={"tokens": 1})
    replace_table([2, 4])
    assert look_up(daemon, "toy", "", "2").stdout.split() == ["a=2"]
    replace_table([4])
    assert look_up(daemon, "toy", "", "2").stdout.split() == ["a=4"]
