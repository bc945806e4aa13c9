"""Definitions are taken from a package's source without importing it. Needs no torch or Triton."""

import sys
import textwrap

import pytest

from gputune_triton.source import Package, SourceError

UNIMPORTABLE = "import a_compiled_extension\nraise RuntimeError('ran the whole module')\n"


@pytest.fixture
def load(tmp_path):
    """Writes modules, none of which could be imported, and returns `main` of the package."""

    def load(stand_ins=None, **modules):
        for name, text in modules.items():
            path = tmp_path / f"{name.replace('_0_', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text) + "\n" + UNIMPORTABLE)
        return Package(tmp_path, "engine", stand_ins or {})

    return load


def function(package, name="wanted"):
    namespace, found = package.find(["absent", "main"], [name])
    return namespace[found]


@pytest.mark.parametrize(
    ("imports", "use"),
    [
        ("from engine.deep.maths import twice", "twice"),
        ("from engine.deep.maths import absent, twice as double", "double"),
        ("from engine.deep import maths", "maths.twice"),
        ("from engine.deep import twice", "twice"),
        ("from .deep.maths import twice", "twice"),
        ("import engine.deep.maths as maths", "maths.twice"),
        ("import engine.deep.maths", "engine.deep.maths.twice"),
        ("try:\n import nowhere as twice\nexcept ImportError:\n from .deep import twice", "twice"),
    ],
)
def test_imports_within_the_package_are_followed(load, imports, use):
    package = load(
        main=f"{imports}\ndef wanted(x): return {use}(x)",
        deep_0_maths="import math\nTWO = 1\nTWO += 1\ndef twice(x): return math.prod([TWO, x])",
        deep_0___init__="from .maths import twice",
    )
    assert function(package)(21) == 42
    assert "engine" not in sys.modules


def test_only_the_branch_taken_needs_its_dependencies(load):
    package = load(
        main="""
        from missing_library import Hint, fallback
        def wanted(fast: Hint) -> Hint:
            from engine.local import VALUE
            return VALUE if fast else fallback()
        """,
        local="VALUE = 7",
    )
    assert function(package)(True) == 7
    for _ in range(2):
        with pytest.raises(ModuleNotFoundError, match="missing_library"):
            function(package)(False)


def test_stand_ins_replace_globals_in_every_module(load):
    package = load(
        {"platform": "ours"},
        main="from engine.other import name\ndef wanted(): return platform, name()",
        other="platform = 1 / 0\ndef name(): return platform",
    )
    assert function(package)() == ("ours", "ours")


def test_module_getattr_classes_and_file_work_as_after_an_import(load, tmp_path):
    package = load(
        main="""
        import engine.envs as envs
        BASE = 3
        class Settings:
            size = BASE + 1
        def wanted(): return envs.FOLDER, Settings.size, __file__
        """,
        envs="""
        if False:
            FOLDER: str = "never bound"
        def __getattr__(name): return name.lower()
        """,
    )
    assert function(package)() == ("folder", 4, str(tmp_path / "main.py"))


def test_a_kernel_finds_its_globals_bound(load):
    package = load(
        main="""
        def jit(f): return dict(f.__globals__)
        LIMIT, UNUSED_TOO = 5, 6
        UNUSED = 7
        @jit
        def wanted(): return LIMIT
        """
    )
    assert function(package)["LIMIT"] == 5
    assert "UNUSED" not in function(package)


def test_a_missing_name_is_reported_with_the_files_searched(load):
    with pytest.raises(SourceError, match=r"no kernel in absent\.py or main\.py"):
        function(load(main="def wanted(): pass"), "kernel")
