"""Text that users and runners choose stays text: in HTML, CSV, metrics, terminals, file names."""

import csv
import io
import json
import re
import subprocess

import pytest
from documents import Page, labels, promtool_complaints, samples
from harness import BUILD, PATIENCE_S, Gpu
from tables import tiles
from tunectl_harness import Tunectl

MARKUP = "=../\"'><u x=1>&lt;%s%n\\"
CONTROLS = "\x1b]0;t\x07\x9b\r\u202e"
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]")


def odd(place):
    return f"{MARKUP}{CONTROLS}{place}"


def shown(place):
    return f"{MARKUP}\\x1b]0;t\\x07\\x9b\\x0d\\u202e{place}"


def output(tunectl, *words):
    """Both streams as they are: text mode would turn a carriage return into a newline."""
    done = subprocess.run(
        [BUILD / "bin/tunectl", *words],
        cwd=tunectl.cwd,
        env=tunectl.env,
        capture_output=True,
        timeout=PATIENCE_S,
    )
    return (done.stdout + done.stderr).decode()


@pytest.fixture
def tunectl(node):
    """Its daemon has met odd text wherever there is room for it."""
    node.set_gpus(Gpu("GPU-1", odd("card")))
    op = node.add_op(description=odd("description"), params={"a": {"values": [1, 2, 3]}})
    (node.ops_dir / odd("folder").replace("/", "")).mkdir()
    (node.ops_dir / odd("folder").replace("/", "") / "op.json").write_text(
        json.dumps({odd("key"): 1})
    )
    faults = [
        {"do": "check", "config": {"a": 2}, "fault": "wrong"},
        {"do": "prepare", "shape": {"tokens": 64}, "fault": "memory"},
    ]
    op.script(default={"a": 1}, best={"a": 3}, faults=faults, message=odd("message"))
    op.script(**{place: odd(place) for place in ("target", "kernel", "toolchain", "note")})
    node.start().tune(shapes={"tokens": [1, 16, 64]})
    op.script(toolchain=odd("upgrade"))
    node.wait(node.call("bench", op="toy", tag=odd("tag"))["job"])
    node.settle()
    row = {"op": "toy", "shape": {"tokens": 4}, "config": {"a": 1}}
    row["provenance"] = {odd("key"): odd("value"), "time_us": 5, "toolchain": odd("theirs")}
    targets = [odd("other"), "..", "a\tb", "a b", "a\\x09b"]
    node.call("import", source=odd("source"), rows=[row | {"target": name} for name in targets])
    return Tunectl(node)


def test_in_the_report(tunectl):
    page = Page(output(tunectl, "report"))
    assert not page.find("u") and not UNSAFE.search(page.source)
    assert not [element for element in page.find("td") if "x" in element.attributes]
    for place in ("target", "other", "kernel", "toolchain", "upgrade", "tag"):
        assert shown(place) in page.text, place
    assert f"{MARKUP}?]0;t????message" in page.text
    assert not Page(output(tunectl, "report", "--target", odd("target"))).find("u")


def test_in_metrics(tunectl):
    text = output(tunectl, "metrics")
    assert not UNSAFE.search(text)
    targets = {labels(s)["target"] for s in samples(text) if s.startswith("gputune_winners")}
    assert len(targets) == 6 and any(MARKUP in target for target in targets)
    assert not promtool_complaints(text)


def test_in_csv(tunectl):
    tunectl.run("bench", "toy", "tokens=1", "--tag", odd("tag"), "--csv", "out.csv")
    text = (tunectl.cwd / "out.csv").read_bytes().decode()
    assert not UNSAFE.search(text)
    head, *rows = csv.reader(io.StringIO(text))
    assert rows and all(len(row) == len(head) for row in rows)
    assert [cell.startswith("'" + MARKUP) for cell in rows[0]].count(True) == 2
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]


def test_on_terminals(tunectl, node):
    here = ("--target", odd("target"))
    (node.folder / "shapes.csv").write_text(f"tokens\n{odd('cell')}\n")
    commands = [
        ("status",),
        ("ops",),
        ("ops", "toy"),
        ("ops", "--check", node.ops_dir),
        ("jobs",),
        ("watch", "1"),
        ("list",),
        ("get", "toy", "tokens=1", *here),
        ("get", "toy", "tokens=999", *here),
        ("history", "toy", "tokens=1", *here),
        ("pin", "toy", "tokens=1", *here),
        ("bench", "toy", "--baseline", odd("tag")),
        ("tune", "toy", "tokens=2,64", "--wait"),
        ("tune", "toy", "--shapes", "shapes.csv"),
        ("tune", odd("op").replace("=", "")),
        ("import", odd("path")),
        ("backup", odd("path")),
        (odd("command"),),
    ]
    for words in commands:
        text = output(tunectl, *words)
        assert "]0;t" in text, (words, text)
        assert not UNSAFE.search(text + output(tunectl, "--json", *words)), words
    assert not UNSAFE.search((node.folder / "stderr").read_bytes().decode())


@pytest.mark.parametrize("form", ["gputune", "vllm"])
def test_in_file_names(tunectl, node, form):
    shape = {"tokens": 1, "experts": 8, "topk": 2, "hidden": 64, "intermediate": 64}
    row = {"op": "vllm_moe", "shape": shape | {"dtype": "bf16"}, "config": tiles(16)}
    row["provenance"] = {}
    node.call("import", source="s", rows=[row | {"target": t} for t in (odd("a"), "../../b", "c")])
    before = set(node.folder.rglob("*"))
    printed = output(tunectl, "export", "--format", form, "--allow-partial", "one/two/out")
    written = [path for path in set(node.folder.rglob("*")) - before if path.is_file()]
    assert written and not UNSAFE.search(printed), printed
    for path in written:
        assert path.parent == node.folder / "one/two/out"
        assert path.name[0] not in ".-" and not UNSAFE.search(path.name)
