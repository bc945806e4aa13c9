"""Most benchmarks need a GPU, so nothing else here would notice one whose imports have gone."""

import ast

from harness import ROOT


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def test_what_they_import_from_each_other_exists():
    benchmarks = list((ROOT / "tests/bench").glob("*.py"))
    # vllm.py is a benchmark, not the package.
    paths = [p for p in [*benchmarks, *(ROOT / "tests/support").glob("*.py")] if p.stem != "vllm"]
    names = {path.stem: set(defined_names(ast.parse(path.read_text()))) for path in paths}
    imports = [
        (path.name, node.module, alias.name)
        for path in benchmarks
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module in names
        for alias in node.names
    ]
    assert len(imports) > 50
    assert [each for each in imports if each[2] not in names[each[1]]] == []
