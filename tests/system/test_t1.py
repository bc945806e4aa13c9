"""The T1 converter. Python itself is the oracle, and the real runner the judge of constraints."""

import itertools
import json
import math
import os
import random
import struct
import sys

import pytest
from cuda_runner import PROGRAM, ROOT, Runner
from library_harness import run
from samples import sample
from tunectl_harness import Tunectl

from gputune._json_file import read_json
from gputune.errors import InvalidError
from gputune.t1 import convert

needs_toolkit = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")
PARAMS = {"a": [-7, -2, 0, 1, 3, 8], "b": [-3, 1, 2, 3, 10], "s": ["x", "y"], "f": [0.1, 2.5]}
SOURCE = "__constant__ float w[4];\n__global__ void k(float *, const float *, int) {}\n"


def write_t1(folder, conditions=(), params=PARAMS, **kernel):
    document = {
        "ConfigurationSpace": {
            "TuningParameters": [
                {"Name": name, "Values": values if isinstance(values, str) else repr(values)}
                for name, values in params.items()
            ],
            "Conditions": [{"Expression": text} for text in conditions],
        },
        "KernelSpecification": {
            "KernelName": "k",
            "KernelFile": "k.cu",
            "LocalSize": {"X": "32"},
            "GlobalSize": {"X": "4"},
            "Arguments": [
                {"Name": "y", "Type": "float4", "Size": 8, "AccessType": "WriteOnly"},
                {"Name": "w", "Type": "float", "Size": "2 ** 2", "AccessType": "ReadOnly"}
                | {"MemType": "Constant", "FillType": "Random"},
                {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": 7},
            ],
        }
        | kernel,
    }
    (folder / "k.cu").write_text(SOURCE)
    (folder / "t1.json").write_text(json.dumps(document))
    return folder / "t1.json"


def holds(text, point):
    try:
        return bool(eval(text, {"math": math, "p": point}, point))
    except ZeroDivisionError:
        return False


def assert_same_meaning(folder, manifest, conditions, points):
    """A block too large to compile makes the runner's refusal say whether the constraints held."""
    manifest = manifest | {
        "runner": "cuda",
        "kernel": {"source": "k.cu", "entry": "k", "grid": 1, "block": 9999},
        "arguments": [{"name": "y", "dtype": "fp32", "size": 1, "role": "out"}],
        "reference": "default",
    }
    (folder / "k.cu").touch()
    (folder / "op.json").write_text(json.dumps(manifest))
    with Runner(folder, folder=folder) as runner:
        for point in points:
            config = {n: repr(v) if isinstance(v, float) else v for n, v in point.items()}
            reply = runner.ask("compile", arch="sm_90a", shape={}, config=config)
            assert reply["why"] == "invalid", reply
            wanted = all(holds(text, point) for text in conditions)
            assert ("9999" in reply["message"] and "block" in reply["message"]) == wanted, (
                conditions,
                point,
            )


def assert_converts(folder, text):
    result = convert(write_t1(folder, [text]))
    assert result.problems == []
    points = [dict(zip(PARAMS, row, strict=True)) for row in itertools.product(*PARAMS.values())]
    assert_same_meaning(folder, result.manifest, [text], points)


@needs_toolkit
@pytest.mark.parametrize(
    "text",
    [
        "a / b > 1",
        "a // b == -1 or a % b == 2",
        "-2 <= a < b != 3",
        "-a ** 2 < -b or 2 ** b == 8 or a ** -1 > 0.5",
        "8 % (b / 3) == 0",
        "a * 0.1 * 3 == 0.9 or a * f == 0.3",
        "not b % a",
        "(a and b or 5) > 2",
        "(a if b > 1 else b / 2) < 1",
        "s == 'x' and a in [1, 3] or s in 'yz' and b not in range(3)",
        "a & (a - 1) == 0 and (b << 1) ^ 3 > 2",
        "math.ceil(a / b) == int(a / b) and max(a, b / 2, 1) > abs(a / 4)",
        "p['a'] > p['b']",
    ],
)
def test_conditions_keep_their_meaning(tmp_path, text):
    assert_converts(tmp_path, text)


@needs_toolkit
def test_random_conditions_keep_their_meaning(tmp_path):
    draw = random.Random(1)

    def number(depth):
        if depth == 0:
            return draw.choice(["a", "b", "a", "b", "2", "-3", "0.5"])
        sign = draw.choice(["+", "-", "*", "/", "//", "%"])
        return f"({number(depth - 1)} {sign} {number(draw.randrange(depth))})"

    for _ in range(40):
        assert_converts(tmp_path, f"{number(2)} {draw.choice(['<', '==', '>='])} {number(2)}")


def test_plain_arithmetic_stays_readable(tmp_path):
    params = {"m": "[2**i for i in range(4, 7)] + [96]", "n": "list(range(1, 9, 3))"}
    conditions = ["1 < m // n <= 4 * 8", "m % (n / 2) == 0"]
    sizes = {"GlobalSizeType": "OpenCL", "GlobalSize": {"X": "4096 / n"}, "LocalSize": {"X": "m"}}
    manifest = convert(write_t1(tmp_path, conditions, params, **sizes)).manifest
    assert manifest["params"] == {"m": {"values": [16, 32, 64, 96]}, "n": {"values": [1, 4, 7]}}
    assert manifest["constraints"] == ["1 < m / n and m / n <= 32", "m * 2 % n == 0"]
    assert manifest["kernel"]["grid"] == ["cdiv(4096, n * m)"]


def test_a_stray_byte_costs_one_character(tmp_path):
    path = write_t1(tmp_path, KernelName="NAME")
    path.write_bytes(path.read_bytes().replace(b"NAME", "größe".encode() + b"\xe9"))
    assert read_json(path)["KernelSpecification"]["KernelName"] == "größe\ufffd"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = write_t1(tmp_path)
    clean = convert(path)
    text = json.dumps(read_json(path), indent=1).replace("\n", "\r\n")
    path.write_bytes(f"\ufeff{text}".encode(encoding))
    assert convert(path) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n", "the file is empty"), ("```json\n{}", "line 1, .*'```json'"), ("{\n// a\n}", "'// a'")],
)
def test_what_is_not_json_is_quoted(tmp_path, text, cause):
    (tmp_path / "t1.json").write_text(text)
    with pytest.raises(InvalidError, match=cause):
        convert(tmp_path / "t1.json")


@pytest.mark.parametrize(
    ("given", "name"), [("Faltung \u00e4", "Faltung_a"), ("a\u0308", "a"), ("\u5377 \u79ef", "own")]
)
def test_the_name_keeps_the_letters_that_it_can(tmp_path, given, name):
    document = read_json(write_t1(tmp_path)) | {"General": {"BenchmarkName": given}}
    (tmp_path / "own.json").write_text(json.dumps(document))
    assert convert(tmp_path / "own.json").manifest["name"] == name


def test_grid_divisors_that_are_all_empty_still_divide_the_problem_size(tmp_path):
    sizes = {"ProblemSize": [640], "GlobalSize": {"X": "640"}, "LocalSize": {"X": "32"}}
    assert convert(write_t1(tmp_path, GridDivX=[], **sizes)).manifest["kernel"]["grid"] == [20]


@pytest.mark.parametrize("absent", [{}, {"GridDivY": []}, {"GridDivY": ""}, {"GridDivY": None}])
def test_an_empty_grid_divisor_is_the_block_size(tmp_path, absent):
    sizes = {"ProblemSize": [640, 480], "GridDivX": ["m"], "LocalSize": {"X": "32", "Y": "n"}}
    path = write_t1(tmp_path, params={"m": [32, 64], "n": [2, 4]}, **sizes, **absent)
    assert convert(path).manifest["kernel"]["grid"] == ["cdiv(640, m)", "cdiv(480, n)"]


@pytest.mark.parametrize(
    "text",
    [
        "open({mark!r}, 'w')",
        "__import__('os').mkdir({mark!r})",
        "(lambda: 1)()",
        "().__class__",
        "9 ** 9 ** 9",
        "[0] * 10 ** 9",
        "list(range(10 ** 12))",
        "[i for i in range(4000) for j in range(4000)]",
        "-" * 5000 + "1",
        "unknown > 1",
        "1 +",
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_converted_is_named_and_never_run(tmp_path, text):
    text = text.format(mark=str(tmp_path / "mark"))
    result = convert(write_t1(tmp_path, ["a > 0", text], {"a": [0, 1], "b": text}))
    assert [problem.split()[0] for problem in result.problems] == [
        "TuningParameters[1]",
        "Conditions[1]",
    ]
    assert result.manifest["constraints"] == ["a > 0"]
    assert not (tmp_path / "mark").exists()


def command(*words):
    path = {"PYTHONPATH": str(ROOT / "client/python")}
    return run(sys.executable, "-m", "gputune.t1", *words, env=os.environ | path)


@needs_toolkit
def test_the_command_writes_an_op_that_compiles_and_can_be_tuned(node):
    path, folder = write_t1(node.folder, ["b > 1"], {"b": [1, 2]}), node.ops_dir / "t1"
    path.write_text(path.read_text(), "utf-16")
    assert command(path, folder).returncode == 0
    assert json.loads((folder / "op.json").read_text())["arguments"] == [
        {"name": "y", "dtype": "fp32", "size": 32, "role": "out"},
        {"name": "w", "dtype": "fp32", "size": 4, "role": "in", "fill": "random", "symbol": "w"},
        {"name": "n", "dtype": "int32", "value": 7},
    ]
    ctl = Tunectl(node.start())
    assert ctl.json("ops", "--check", folder)[0]["default"] == {"b": 2}
    assert ctl.json("tune", "t1", "--dry-run")["shapes"] == [{}]
    assert "File exists" in command(path, folder).stderr
    refused = command(folder / "op.json")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "not a T1 file" in refused.stderr


def vector(name, access, kind, source, **more):
    spec = {"Name": name, "Type": "float", "Size": 4, "AccessType": access}
    return spec | {"FillType": kind, "DataSource": source} | more


def floats_in(path, code):
    return list(struct.unpack(f"<4{code}", path.read_bytes()[128:]))


@needs_toolkit
def test_generated_raw_and_reference_data_become_files(node):
    reference = vector("", "", "Generator", "i / 2 if i % 2 else -i", TargetName="y")
    path = write_t1(
        node.folder,
        Arguments=[
            vector("y", "ReadWrite", "Generator", "(2 * i + 3) % 7 / 2"),
            vector("w", "ReadOnly", "BinaryRaw", "w.bin"),
            {"Name": "n", "Type": "int32", "FillValue": 7},
        ],
        ReferenceArguments=[reference | {"ValidationThreshold": 0.25}],
    )
    partial = convert(path)
    assert partial.manifest["arguments"][1]["fill"] == "w.npy"
    assert "w.bin is not there; save its data as w.npy" in partial.problems[0]
    (node.folder / "w.bin").write_bytes(struct.pack("<4f", 9, 8, 7, 6))
    folder = node.ops_dir / "t1"
    folder.mkdir()
    (folder / "w.npy").write_text("precious")
    assert command(path, folder).returncode == 2
    assert [file.read_text() for file in folder.iterdir()] == ["precious"]
    (folder / "w.npy").unlink()
    assert command(path, folder).returncode == 0
    assert floats_in(folder / "y.npy", "d") == [1.5, 2.5, 0, 1]
    assert floats_in(folder / "w.npy", "f") == [9, 8, 7, 6]
    assert floats_in(folder / "y.expected.npy", "d") == [0, 0.5, -2, 1.5]
    output = json.loads((folder / "op.json").read_text())["arguments"][0]
    assert (output["expected"], output["rtol"], output["atol"]) == ("y.expected.npy", 0, 0.25)
    assert Tunectl(node).json("ops", "--check", folder)[0]["message"] == ""


def test_each_tuners_habits_are_kept(tmp_path):
    arguments = [vector("y", "ReadWrite", "Random", "", FillValue=20)]
    ktt = convert(write_t1(tmp_path, Arguments=arguments)).manifest
    assert ktt["arguments"][0]["fill"] == {"random": [0, 20]}
    assert "flags" not in ktt["kernel"]
    params = {"block_size_x": [32], "rows": [2]}
    sizes = {"ProblemSize": ["64"], "LocalSize": {"X": "block_size_x", "Y": "rows"}}
    arguments[0]["Size"] = "ProblemSize[0] + 1"
    other = convert(write_t1(tmp_path, [], params, Arguments=arguments, **sizes)).manifest
    assert (other["arguments"][0]["fill"], other["arguments"][0]["size"]) == ("random", 65)
    assert other["kernel"]["flags"] == [
        "-Dkernel_tuner=1",
        "-Dblock_size_y=rows",
        "-Dblock_size_z=1",
    ]


@needs_toolkit
@pytest.mark.parametrize("name, status", [("convolution_milo", 0), ("gemm_milo", 1)])
def test_published_files(tmp_path, name, status):
    path = sample(f"formats/t1/{name}.json")
    done = command(path)
    assert done.returncode == status
    assert ("not converted: Language 'OpenCL'" in done.stderr) == bool(status)
    manifest, draw = json.loads(done.stdout), random.Random(2)
    params = manifest["params"].items()
    points = [{n: draw.choice(spec["values"]) for n, spec in params} for _ in range(1000)]
    conditions = json.loads(path.read_text())["ConfigurationSpace"]["Conditions"]
    assert_same_meaning(tmp_path, manifest, [c["Expression"] for c in conditions], points)
