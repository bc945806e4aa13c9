"""--shapes with files as spreadsheets save them."""

import csv

import pytest
from samples import sample
from tunectl_harness import Tunectl

PLAN = ("tune", "toy", "--dry-run", "--shapes")
SHEET = 'Größen;;\r\n\r\nDType;HIDDEN;Tokens\r\nhalf;4096,0;1\r\n;;\r\n;128;"16"\r\n'
SHAPES = [
    {"tokens": 1, "hidden": 4096, "dtype": "fp16"},
    {"tokens": 16, "hidden": 128, "dtype": "bf16"},
]


@pytest.fixture
def ctl(daemon):
    return Tunectl(daemon)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_any_encoding_gives_the_same_shapes(ctl, encoding):
    (ctl.cwd / "s.csv").write_bytes(SHEET.encode(encoding))
    assert ctl.json(*PLAN, "s.csv")["shapes"] == SHAPES


def test_files_standard_input_and_axes_combine(ctl):
    (ctl.cwd / "s.csv").write_text("tokens,remark\n1,decode\n")
    done = ctl.run(*PLAN, "s.csv", "--shapes", "-", "hidden=8,16", input="tokens\n1\n2\n")
    assert "Would tune 4 shapes" in done.stdout
    assert "s.csv: ignoring columns that are not axes of toy: remark" in done.stderr


@pytest.mark.parametrize(
    ("content", "start", "cause"),
    [
        (b"tokens,hidden\n1,8\n\n0,8\n2,8\n", "s.csv:4: ", "tokens=0"),
        (b"tokens,hidden\n1,8\n2,8\n3,63\n", "s.csv:4: ", "hidden % 8 == 0"),
        (b"tokens,hidden\r\nlots,8\r\n1,8\r\n", "s.csv:2: ", "lots"),
        (b"tokens,hiden\n1,8\n", "s.csv:1: ", "hidden"),
        (b"tokens\n" + b"1\n" * 4097, "s.csv:4098: ", "4096"),
        (b"\n" * (4 * 2**20 + 1), "s.csv: ", "4 MiB"),
        (b"PK\x03\x04\x14\x00", "s.csv: ", "save the sheet as CSV"),
        (None, "s.csv: ", "No such file"),
    ],
    ids=["zero", "constraint", "word", "typo", "rows", "bytes", "xlsx", "absent"],
)
def test_errors_name_file_line_and_cause(ctl, content, start, cause):
    if content:
        (ctl.cwd / "s.csv").write_bytes(content)
    message = ctl.error("tune", "toy", "--shapes", "s.csv")
    assert message.startswith(f"tunectl: {start}") and cause in message, message
    assert ctl.json("jobs") == []


@pytest.mark.parametrize("name", ["attention", "gemm_add"])
def test_real_shape_lists(node, name):
    path = sample(f"shapes/{name}.csv")
    rows = csv.DictReader(path.read_text().splitlines())
    expected = [{axis: int(value) for axis, value in row.items()} for row in rows]
    node.add_op(shape={axis: {"min": 0} for axis in expected[0]}, constraints=[])
    assert Tunectl(node.start()).json(*PLAN, path)["shapes"] == expected
