"""The rules of docs/architecture.md that the compiler does not hold the C sources to."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
from harness import ROOT

PRODUCT = ("client", "daemon", "kernels", "schema")


def sources(*suffixes):
    """Each file's text without comments, by its path from the root."""
    paths = (path for top in PRODUCT for path in (ROOT / top).rglob("*") if path.suffix in suffixes)
    return {p.relative_to(ROOT): re.sub(r"/\*.*?\*/", "", p.read_text(), flags=re.S) for p in paths}


def includes():
    files = sources(".c", ".h", ".cu", ".cuh")
    for path, text in files.items():
        for name in re.findall(r'^#include "(.+)"', text, flags=re.M):
            places = (path.parent / name, Path(name), Path("kernels", name))
            if found := next((place for place in places if place in files), None):
                yield path, found


def as_modules(user, used):
    """A source and its header are one."""
    return user.with_suffix(""), used.with_suffix("")


def as_folders(user, used):
    """The two folders where the paths part. A folder's own files stand for that folder."""
    depth = next(i for i, (a, b) in enumerate(zip(user.parts, used.parts, strict=False)) if a != b)
    return Path(*user.parent.parts[: depth + 1]), Path(*used.parent.parts[: depth + 1])


def circle_in(edges):
    graph = defaultdict(set)
    for user, used in edges:
        if user != used:
            graph[user].add(used)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " -> ".join(map(str, reversed(error.args[1])))
    return None


@pytest.mark.parametrize("level", [as_modules, as_folders])
def test_no_includes_run_in_circles(level):
    edges = [level(*edge) for edge in includes()]
    assert len(edges) > 1000
    assert circle_in(edges) is None
    assert circle_in(edges + [(used, user) for user, used in edges])


def test_no_two_types_share_a_name():
    # A definition with a body, then one on a single line, such as an enum's or a function's.
    typedef = r"^typedef [^;\n]*\{\n.*?^\}[^;\n]*?(\w+);|^typedef [^\n]*\} (\w+);"
    other = r"^typedef (?!struct \w+ \w+;)[^{;(]*?(\w+)(?:\(.*?\)|\[\w+\])?;"
    tag = r"^(?:struct|enum|union) (\w+) \{"
    homes = defaultdict(set)
    for path, text in sources(".c", ".h").items():
        for match in re.finditer(f"{typedef}|{other}|{tag}", text, flags=re.M | re.S):
            homes[match[match.lastindex]].add(str(path))
    device = r"^(?:template <.*> )?(?:class|struct|using) (?:alignas\(\d+\) )?(\w+)"
    for path, text in sources(".cu", ".cuh").items():
        for name in re.findall(device, text, flags=re.M):
            homes[name].add(str(path))
    for path, text in sources(".py").items():
        for name in re.findall(r"^class (\w+)", text, flags=re.M):
            homes[name].add(str(path))
    assert {"gt_job", "gt_task_fn", "gt_tuner", "gt_line_status", "Client", "Ring"} <= homes.keys()
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
