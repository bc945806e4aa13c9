"""The installed man pages and bash completion, held against the programs' own help."""

import re
import shlex

import pytest
from sandbox import need

OPTION = r"(?<![\w-])--[a-z][a-z-]*"


def commands(box):
    listed = box.run("tunectl", "--help").split("Options")[0]
    names = re.findall(r"^  ([a-z]+)\b", listed, re.M)
    assert {"tune", "doctor", "help"} <= set(names)
    return names


def render(box, page):
    need("mandoc")
    warnings = box.attempt("mandoc", "-T", "lint", "-W", "warning", page).stdout.splitlines()
    assert [line for line in warnings if "missing date" not in line] == []
    text = re.sub(".\b", "", box.run("mandoc", "-T", "ascii", "-O", "width=500", page))
    assert not re.search("@[A-Z_]+@", text)
    return text


@pytest.fixture
def complete(box, prefix):
    def offers(line):
        words = shlex.split(line.replace("=", " = ")) + [""] * line.endswith(" ")
        script = f"""
            source {prefix}/share/bash-completion/completions/tunectl
            COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
            $(complete -p tunectl | cut -d ' ' -f 3) tunectl && printf '%s\\n' "${{COMPREPLY[@]}}"
        """
        return set(box.run("bash", "-c", script).split())

    return offers


def test_the_page_of_tunectl_has_all_that_help_says(box, prefix):
    page = render(box, prefix / "share/man/man1/tunectl.1")
    sections = dict(re.findall(r"^   ([a-z]+)\n(.*?)(?=^ {0,3}\S)", page, re.M | re.S))
    assert list(sections) == commands(box)
    for name, section in sections.items():
        usage, rest = box.run("tunectl", "help", name, COLUMNS="500").split("\n", 1)
        own, common, examples = re.split("Options for every command:|Examples:", rest)
        assert usage.removeprefix("Usage: ").removesuffix(" [OPTIONS]") in section
        for text, place in (
            (own.replace("Options:", ""), section),
            (examples, section),
            (common, page),
        ):
            assert " ".join(text.split()) in " ".join(place.split())


def test_the_page_of_gputuned_has_every_flag(box, prefix):
    page = render(box, prefix / "share/man/man8/gputuned.8")
    flags = set(re.findall(OPTION, box.run("gputuned", "--help")))
    assert "--state-dir" in flags and flags <= set(re.findall(OPTION, page))


def test_every_command_and_exactly_its_options_complete(box, complete):
    names = commands(box)
    assert complete("tunectl ") == complete("tunectl --json help ") == set(names)
    for name in names:
        options = re.findall(f"^  ({OPTION})", box.run("tunectl", "help", name), re.M)
        assert complete(f"tunectl --local tune {name} --") == set(options)


def test_values_complete(box, complete):
    (box.folder / "models").mkdir()
    (box.folder / "moe.csv").touch()
    assert complete("tunectl --local mo") == {"models"}
    assert complete("tunectl tune x --shapes mo") == complete("tunectl import a mo") != {"models"}
    assert complete("tunectl --local state tune cpu") == {"cpu_gemm"}
    assert not (box.folder / "state").exists()
    assert complete("tunectl regime cpu_gemm ") == {"rested", "sustained"}
    for option, command in (("--format", "export"), ("--regime", "history")):
        line = re.search(f"^  {option} NAME +(.*)", box.run("tunectl", "help", command), re.M)[1]
        offered = complete(f"tunectl {command} {option}=")
        assert len(offered) > 1 and offered <= set(re.findall(r"\w+", line))


def test_a_running_daemon_supplies_ops_axes_and_jobs(box, complete):
    box.run("tunectl", "new", "ops/mine")
    box.start("gputuned", "--state-dir", "state", "--socket", "socket", "--ops", "ops")
    box.run("sh", "-c", "until tunectl --socket socket pause; do sleep 0.1; done")
    box.run("tunectl", "--socket", "socket", "tune", "cpu_gemm", "n=8", "k=8")
    assert complete("tunectl --socket=socket get mi") == {"mine"}
    assert complete("tunectl --socket socket get cpu_gemm m=1 ") == {"m=", "n=", "k="}
    assert complete("tunectl --socket socket get cpu_gemm m=") == set()
    assert complete("tunectl --socket socket watch ") == {"1"}
