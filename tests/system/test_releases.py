"""What each release stored and declared, as recorded in tests/releases, still works today."""

import json
import lzma
import os
import re
import sqlite3
from contextlib import closing

import pytest
from harness import BUILD, ROOT
from library_harness import run, skip_if_sanitized

RELEASES = ROOT / "tests/releases"
HEADERS = {"gputune.h": "client/include", "gputune_kernels.h": "kernels/launch"}
LOOKUPS = {"1": "1 3 a=3 b=2", "9": "16 4 a=4 b=3", "64": "64 1 a=1 b=1", "65": "miss"}


@pytest.fixture(params=sorted(RELEASES.glob("v*/")), ids=lambda folder: folder.name)
def release(request):
    return request.param


def unpack(release, pattern, folder):
    [packed] = release.glob(f"{pattern}.xz")
    folder.mkdir(exist_ok=True)
    (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return folder / packed.stem


def restricted(new, old):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: restricted(new[name], old[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(restricted, new, old))
    return new


def row_counts(database):
    users_jobs = "jobs WHERE owner IS NOT NULL"  # the daemon may queue a re-check of its own
    tables = ("trials", "duels", "winners", "former_winners", "imports", "timings", users_jobs)
    with closing(sqlite3.connect(database)) as db:
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


@pytest.fixture
def old_client(release, node):
    skip_if_sanitized()
    program, lib = node.folder / "client", BUILD / "lib"
    link = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lgputune"]
    run("cc", f"-I{release}", RELEASES / "client.c", "-o", program, *link, check=True)
    env = os.environ | {"GPUTUNE_SOCKET": str(node.socket)}
    return lambda *sizes: run(program, *sizes, env=env, check=True).stdout.splitlines()


def test_the_database_opens_whole_and_gives_the_same_answers(release, node, toy):
    database = unpack(release, "gputune.db", node.state)
    before = row_counts(database)
    toy.script(hold={"do": "hello"})  # the runner has moved, and its re-check would add duels
    node.start()
    assert all(before) and row_counts(database) == before
    for method, params, answer in json.loads((release / "answers.json").read_text()):
        assert restricted(node.call(method, **params), answer) == answer, method
    node.call("rollback", op="toy", shape={"tokens": 16})
    assert node.get(tokens=16)["config"] == {"a": 3, "b": 2}


def test_the_snapshot_serves_with_no_daemon(release, node, old_client):
    unpack(release, "socket.snapshot.*", node.socket.parent)
    assert old_client(*LOOKUPS) == [*LOOKUPS.values()]


def test_a_client_of_that_header_looks_up_and_gets_tuned(release, node, toy, old_client):
    unpack(release, "gputune.db", node.state)
    node.start()
    assert old_client(*LOOKUPS, "+128") == [*LOOKUPS.values(), "128 3 a=3 b=2"]


def declarations(header):
    """Each struct, function and constant, whatever its comments and line breaks."""
    text = " ".join(re.sub(r"/\*.*?\*/", " ", header.read_text(), flags=re.S).split())
    text = text.replace("( ", "(")
    return set(re.findall(r"typedef [^;{]*(?:\{.*?\}[^;]*)?;|gputune_\w+\(.*?\);|\w+ = \d+", text))


@pytest.mark.parametrize("name", HEADERS)
def test_every_declaration_is_unchanged(release, name):
    promised = declarations(release / name)
    assert len(promised) > 15
    assert promised <= declarations(ROOT / HEADERS[name] / name)
