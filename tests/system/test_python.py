"""The Python package against a real daemon, and as pip installs it."""

import os
import pickle
import shutil
import sys

import binding  # noqa: F401
import pytest
from harness import BUILD, NO_WINNER, ROOT
from library_harness import run, skip_if_sanitized

import gputune

pytestmark = pytest.mark.usefixtures("loadable")


@pytest.fixture
def loadable():
    skip_if_sanitized()


def test_lookups_agree_with_get(daemon):
    client = gputune.Client(daemon.socket)
    table = client.bind("toy", {"hidden": 128, "dtype": "torch.float16"})
    assert table.lookup(9) is None
    daemon.tune(shapes={"tokens": 16, "hidden": 128, "dtype": "fp16"})
    assert table.explain(9) == ""
    config = table.lookup(9)
    assert config == daemon.get(tokens=9, hidden=128, dtype="fp16")["config"]
    assert (config.bucket, config.generation) == (16, client.generation)
    assert table.lookup(17) is None
    assert "covers 17" in table.explain(17)


def test_values_keep_their_kinds(node):
    config = {"a": 3, "fast": True, "layout": "rows"}
    op = node.add_op(params={name: {"values": [value]} for name, value in config.items()})
    op.script(default=config, best={})
    node.start().tune()
    assert repr(dict(gputune.Client(node.socket).bind("toy").lookup(1))) == repr(config)


def test_frozen_blocks_nest(daemon, toy):
    daemon.tune()
    client = gputune.Client(daemon.socket)
    table = client.bind("toy")
    with client.frozen():
        toy.script(best={"a": 1, "b": 3})
        daemon.tune()
        with client.frozen():
            before = table.lookup(16)
        assert table.lookup(16) == before == {"a": 3, "b": 2}
    assert table.lookup(16) == {"a": 1, "b": 3}
    assert table.lookup(16).key != before.key


def test_a_table_outlives_its_closed_client(daemon):
    daemon.tune()
    with gputune.Client(daemon.socket) as client:
        table = client.bind("toy")
    assert table.lookup(16) == {"a": 3, "b": 2}
    with pytest.raises(gputune.InvalidError, match="closed"):
        client.bind("toy")
    del table
    with open("/proc/self/maps") as maps:
        assert str(daemon.socket) not in maps.read()


def test_the_cache_is_the_daemons_and_cannot_be_made_before_it(node, monkeypatch):
    monkeypatch.delenv("GPUTUNE_CACHE_DIR", raising=False)
    node.socket.parent.mkdir()
    cache = gputune.Client(node.socket).cache_dir
    with pytest.raises(FileNotFoundError):
        os.mkdir(cache)
    assert os.path.samefile(cache, node.start().state / "cache")
    monkeypatch.setenv("GPUTUNE_CACHE_DIR", "/chosen")
    assert gputune.Client(node.socket).cache_dir == "/chosen"


def test_failures_are_exceptions_that_name_the_cause(node, toy):
    client = gputune.Client(node.socket)
    with pytest.raises(gputune.NoDaemonError):
        client.call("status")
    node.start()
    assert client.call("status")["pid"] == node.process.pid
    with pytest.raises(gputune.RefusedError, match="no winner for toy") as refusal:
        client.call("get", {"op": "toy", "shape": {"tokens": 1}})
    assert refusal.value.code == NO_WINNER
    for shape, cause in (("hidden", "AXIS=VALUE"), ("a=1\0", "NUL"), ({"a": "1 b=2"}, "space")):
        with pytest.raises(ValueError, match=cause):
            client.bind("toy", shape)
    with pytest.raises(ValueError, match="64 bits"):
        client.bind("toy").lookup(2**64 + 1)


def test_pip_installs_it_offline_and_it_finds_the_library(daemon, tmp_path):
    pytest.importorskip("scikit_build_core")
    checkout, site = tmp_path / "check out", tmp_path / "site"
    shutil.copytree(ROOT / "client/python", checkout / "client/python", symlinks=True)
    shutil.copytree(ROOT / "kernels/runner/python", checkout / "kernels/runner/python")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    installed = run(*pip, "--target", site, checkout / "client/python")
    assert installed.returncode == 0, installed.stderr
    assert (site / "gputune/py.typed").exists()
    for_authors = "import gputune.author, gputune.t1"
    run(sys.executable, "-S", "-c", for_authors, env={"PYTHONPATH": str(site)}, check=True)
    daemon.tune()

    def look_up(**settings):
        script = "import gputune; print(dict(gputune.Client().bind('toy').lookup(9)))"
        env = {"PYTHONPATH": str(site), "GPUTUNE_SOCKET": str(daemon.socket), "PATH": os.devnull}
        # -S hides every other package, torch included.
        result = run(sys.executable, "-S", "-c", script, env=env | settings, cwd=tmp_path)
        return result.stdout + result.stderr

    found = "{'a': 3, 'b': 2}\n"
    assert look_up(PATH=str(BUILD / "bin")) == found
    assert look_up(LD_LIBRARY_PATH=str(BUILD / "lib")) == found
    (checkout / "build").symlink_to(BUILD)
    assert look_up() == found
    assert "LibraryNotFoundError: cannot load" in look_up(GPUTUNE_LIBRARY_DIR=str(tmp_path))


def test_a_config_is_decoded_once_and_stays_read_only(daemon):
    daemon.tune()
    table = gputune.Client(daemon.socket).bind("toy")
    config = table.lookup(16)
    assert table.lookup(9) is config
    for change in (config.clear, lambda: config.update(a=1), lambda: config.__setitem__("a", 1)):
        with pytest.raises(TypeError, match="read-only"):
            change()
    again = pickle.loads(pickle.dumps(config))
    assert (dict(**again), again.bucket, again.key) == ({"a": 3, "b": 2}, 16, config.key)
