"""What a kernel's author can do without a GPU: new, ops --check, compiling, and the tutorial."""

import json
import shutil

import jsonschema
import pytest
import tutorial
from cuda_runner import PROGRAM, ROOT, Runner
from library_harness import skip_if_sanitized
from tunectl_harness import Tunectl
from user_ops import FAULTY, buffer, python_environment, scalar, write_npy, write_op

needs_toolkit = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")
SCHEMA = json.loads((ROOT / "schema/manifest.schema.json").read_text())
IN_TOOLKIT = ["T", "b", "width", "size"]
OUT, X, N = buffer("out", "out"), buffer("x", "in"), scalar("n", "n")


@pytest.fixture
def ctl(node):
    return Tunectl(node)


def refusal(ctl, folder, *words):
    (report,) = ctl.json("ops", "--check", folder.name, *words, status=2)
    assert not report["ok"]
    return report["message"]


def assert_blames(ctl, folder, on_line, *words):
    message = refusal(ctl, folder)
    place, line, _ = message.split(": ", 2)
    assert place == f"{folder.name}/op.json", message
    lines = (folder / "op.json").read_text().split("\n")
    assert on_line in lines[int(line.removeprefix("line ")) - 1], message
    assert all(word in message for word in words), message


@needs_toolkit
def test_the_tutorial_works_but_for_its_gpu_step():
    skip_if_sanitized()
    output = tutorial.run("".join(tutorial.blocks("sh", without=tutorial.GPU_STEP)))
    assert "rmsnorm: ok; THREADS=256 VEC=1 compiles" in output
    assert "hidden % VEC == 0" in output
    assert output.endswith("fallback: THREADS=256 VEC=1\n")


def test_the_tutorial_quotes_the_real_error(ctl):
    block = next(block for block in tutorial.blocks("sh") if "op.json <<" in block)
    manifest = block.split("END")[1].lstrip("'\n")
    jsonschema.validate(json.loads(manifest), SCHEMA)
    (ctl.cwd / "ops/rmsnorm").mkdir()
    (ctl.cwd / "ops/rmsnorm/op.json").write_text(manifest.replace('["THREADS"]', '["THREAD"]'))
    shown = ctl.run("ops", "--check", "ops/rmsnorm", status=2).stderr
    assert shown.startswith(tutorial.blocks("text")[0])


@needs_toolkit
def test_new_writes_ops_that_pass_the_check(ctl):
    ctl.env |= {name: python_environment()[name] for name in ("PATH", "PYTHONPATH")}
    ctl.run("new", "ops/a/")
    ctl.run("new", "ops/b", "--triton")
    reports = ctl.json("ops", "--check", "ops", "--arch", "sm_80")
    assert [(r["name"], r["ok"], r["message"]) for r in reports] == [
        ("a", True, ""),
        ("b", True, ""),
    ]
    assert ctl.json("ops", "--check", "ops/a/op.json", "N=7")[0]["shape"] == {"n": 7}
    for name in "ab":
        jsonschema.validate(json.loads((ctl.cwd / "ops" / name / "op.json").read_text()), SCHEMA)


def test_new_replaces_nothing(ctl):
    (ctl.cwd / "mine").mkdir()
    (ctl.cwd / "mine/op.json").write_text("precious")
    assert "there already" in ctl.error("new", "mine")
    assert [path.read_text() for path in (ctl.cwd / "mine").iterdir()] == ["precious"]
    assert "letters, digits" in ctl.error("new", "my-op")
    assert "No such file" in ctl.error("ops", "--check", "my-op")


@pytest.mark.parametrize(
    "changes, on_line, words",
    [
        ({"kernel": {"grid": [1, "cdiv(m, 2)"]}}, "cdiv(m", "grid[1]"),
        ({"kernel": {"grid": "cdvi(n, 2)"}}, "cdvi", "did you mean 'cdiv'"),
        ({"kernel": {"clutser": 2}}, "clutser", "did you mean 'cluster'"),
        ({"kernel": {"smem": 2}}, "smem", "shared_bytes"),
        ({"kernel": {"flags": ["-G", "-I.."]}}, "-I..", '"include"'),
        ({"kernel": {"entry": None}}, '"entry"', "entry is missing"),
        ({"arguments": [OUT, X | {"dtype": "fp23"}]}, "fp23", "did you mean 'fp32'"),
        ({"arguments": [OUT, X | {"role": "in-uot"}]}, "in-uot", "did you mean 'in-out'"),
        ({"arguments": [OUT, X | {"fill": "randmo"}]}, "randmo", "did you mean 'random'"),
        ({"arguments": [OUT | {"fill": 0}]}, '"fill"', "in-out"),
        ({"arguments": [OUT | {"size": "n * MODE"}]}, "n * MODE", "unknown name 'MODE'"),
        ({"arguments": [OUT, N | {"size": 1}]}, '"name": "n"', "either"),
        ({"arguments": [OUT, scalar("s", "1 / n", "fp32")]}, "1 / n", "fraction"),
        ({"arguments": [X]}, '"arguments"', "no config could be checked"),
        ({"reference": None}, '"name": "out"', '"expected"'),
        ({"reference": None, "refrence": "default"}, "refrence", "did you mean 'reference'"),
        ({"params": {"MODE": {"values": ["fast"], "default": "fsat"}}}, "fsat", "mean 'fast'"),
        ({"constraints": ["1 == 1", "MOED == 'a'"]}, "MOED", "did you mean 'MODE'"),
        ({"shape": {"n": {"match": "ciel"}}}, "ciel", "did you mean 'ceil'"),
    ],
)
def test_a_manifests_errors_name_file_line_and_field(ctl, changes, on_line, words):
    assert_blames(ctl, write_op(ctl.cwd / "op", **changes), on_line, words)


@needs_toolkit
@pytest.mark.parametrize(
    "changes, on_line, words",
    [
        ({"kernel": {"source": "kk.cu"}}, "kk.cu", "did you mean 'k.cu'"),
        ({"kernel": {"entry": "twcie"}}, "twcie", "did you mean 'twice'"),
        ({"kernel": {"include": [".", "gone"]}}, "gone", "not a folder"),
        ({"kernel": {"flags": ["--nonsense"]}}, '"flags"', "--nonsense"),
        ({"kernel": {"block": [64, 32]}}, '"block"', "2048 threads"),
        ({"kernel": {"grid": "n / 5000"}}, '"grid"', "is 0"),
        ({"kernel": {"grid": 3, "cluster": 2}}, '"grid"', "clusters of 2"),
        ({"kernel": {"shared_bytes": "sizeof('half') * 200 * n"}}, "sizeof", "is 400000"),
        ({"arguments": [OUT, X]}, '"arguments"', "another number"),
        ({"arguments": [OUT, N, X]}, '"name": "n"', "is a scalar of int32"),
        ({"arguments": [OUT, X, N | {"dtype": "int64"}]}, '"name": "n"', "long long"),
        ({"arguments": [OUT, X, N | {"dtype": "fp32"}]}, '"name": "n"', "plain float"),
        ({"arguments": [OUT, X | {"dtype": "bf16"}, N]}, "bf16", "takes a pointer to float"),
        ({"arguments": [OUT, X, N | {"dtype": "int8"}]}, '"value"', "-128 to 127"),
        ({"arguments": [OUT, X | {"fill": {"range": [5, 5]}}, N]}, '"fill"', "no value"),
        ({"arguments": [OUT, X | {"dtype": "uint8", "fill": -1}, N]}, '"fill"', "cannot hold"),
        ({"arguments": [OUT | {"expected": "three.npy"}, X, N]}, "three", "has 3 elements"),
        ({"arguments": [OUT, X | {"fill": "x{m}.npy"}, N]}, "x{m}", "unknown axis"),
        ({"reference": {"entry": "nope", "grid": 1, "block": 1}}, "nope", "reference: entry"),
    ],
)
def test_so_do_errors_that_need_the_source_or_a_shape(ctl, changes, on_line, words):
    folder = write_op(ctl.cwd / "op", **changes)
    write_npy(folder / "three.npy", [1, 2, 3])
    assert_blames(ctl, folder, on_line, words)


@needs_toolkit
def test_the_compilers_message_is_whole_and_names_the_headers_line(ctl):
    folder = write_op(ctl.cwd / "op", '#include "bad.cuh"\n' + FAULTY)
    (folder / "bad.cuh").write_text("\n" + "".join(f"int a{i} = gone{i};\n" for i in range(30)))
    message = refusal(ctl, folder)
    assert 'op/bad.cuh(2): error: identifier "gone0" is undefined' in message
    assert "int a29 = gone29;" in message


@needs_toolkit
def test_macros_and_standard_headers_reach_the_source(ctl):
    headers = "stdint.h cuda_fp16.h cuda_bf16.h cuda/std/cstdint cfloat cooperative_groups.h"
    headers += " mma.h cuda_fp8.h cuda_runtime.h cuda/barrier"
    headers += " array bit limits tuple type_traits utility"
    source = "".join(f"#include <{name}>\n" for name in headers.split())
    source += """
    static_assert(TILE == 8 && ON == 1 && SHAPE_WIDE == 24 && FLAG == 3 && MODE_IS_slow, "");
    static_assert(sizeof(SHAPE_DTYPE) == 2 && SHAPE_DTYPE_IS_fp16 && sizeof(uintptr_t) == 8, "");
    static_assert(T + b + width + size == 20, "");
    static_assert(std::is_same_v<SHAPE_DTYPE, half> && std::numeric_limits<int>::max() > 9, "");
    static_assert(INT32_MIN < 0 && FLT_MAX > 1e38 && std::uint8_t(257) == 1, "");
    #if defined(SHAPE_N) || defined(LATE)
    #error "these are known only at run time"
    #endif
    """
    folder = write_op(
        ctl.cwd / "op",
        source + FAULTY,
        shape={"n": {"match": "ceil"}, "wide": {"default": 24}, "dtype": {"values": ["half"]}},
        params={
            "MODE": {"values": ["slow", "fast"]},
            "TILE": {"values": [7, 8, 16], "default": 16},
            "ON": {"values": [True, False]},
            "LATE": {"values": [1], "runtime": True},
        }
        | {name: {"values": [5]} for name in IN_TOOLKIT},
        constraints=["wide % TILE == 0"],
        kernel={"flags": ["-DFLAG=3", "-O3", "--expt-relaxed-constexpr"]},
    )
    (report,) = ctl.json("ops", "--check", folder)
    assert report["message"] == ""
    own = {"MODE": "slow", "TILE": 8, "ON": True, "LATE": 1}
    assert report["default"] == own | dict.fromkeys(IN_TOOLKIT, 5)


@needs_toolkit
def test_host_code_gets_advice_that_works(ctl):
    host = "#include <vector>\nint main() { twice<<<1, 1>>>(0, 0, 0); }\n"
    assert "#ifndef __CUDACC_RTC__" in refusal(ctl, write_op(ctl.cwd / "op", FAULTY + host))
    folder = write_op(ctl.cwd / "op", f"{FAULTY}#ifndef __CUDACC_RTC__\n{host}#endif\n")
    assert ctl.json("ops", "--check", folder)[0]["message"] == ""


@needs_toolkit
def test_a_header_that_the_hash_would_miss_is_not_found(ctl):
    folder = write_op(ctl.cwd / "op", '#define NAME "near.h"\n#include NAME\n' + FAULTY)
    (folder / "near.h").touch()
    with Runner(ctl.cwd / "cache", folder=folder) as runner:
        reply = runner.ask("compile", arch="sm_90a", shape={"n": 1}, config={"MODE": "fast"})
    assert 'k.cu(2): catastrophic error: cannot open source file "near.h"' in reply["message"]
    write_op(folder, '\n\n#include "naer.h"\n' + FAULTY)
    assert 'op/k.cu(3): catastrophic error: cannot open source file "naer.h"' in refusal(
        ctl, folder
    )


@needs_toolkit
def test_the_runners_own_device_code_compiles(ctl):
    folder = write_op(
        ctl.cwd / "op",
        '#include "kernels/runner/user/buffers.cu"\n' + FAULTY.replace("now_ns", "time_ns"),
        kernel={"include": [str(ROOT)]},
    )
    assert ctl.json("ops", "--check", folder)[0]["message"] == ""


@needs_toolkit
def test_the_hash_follows_the_source_its_headers_and_the_launch(ctl):
    def build(source='#include "a/common.h"\n#include <b.h>\n' + FAULTY, **changes):
        return write_op(ctl.cwd / "op", source, kernel={"include": ["lib"]} | changes)

    def hash_of(folder):
        return ctl.json("ops", "--check", folder)[0]["kernel"]

    folder = build()
    headers = {
        "a/common.h": '#pragma once\n#  include "common.h"\n#include "../unused/../lib/b.h"\n',
        "lib/b.h": '#pragma once\n#if __has_include("common.h")\n#include "common.h"\n#endif\n',
        "lib/common.h": "constexpr int once = 1;\n",
        "unused/c.h": "",
    }
    for name, text in headers.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    hashes = [hash_of(folder)]
    (folder / "unused/c.h").write_text("// not included")
    (folder / "lib/b.h").write_text(headers["lib/b.h"], "utf-16", newline="\r\n")
    assert hash_of(shutil.copytree(folder, ctl.cwd / "moved")) == hashes[0]
    (folder / "lib/common.h").write_text("constexpr int once = 2;\n")
    hashes.append(hash_of(folder))
    hashes += [
        hash_of(build(**edit)) for edit in ({"block": 64}, {"flags": ["-DX"]}, {"source": FAULTY})
    ]
    assert len(set(hashes)) == 5


@needs_toolkit
def test_a_compile_worker_caches_by_code_and_refuses_cheaply(tmp_path):
    folder = write_op(tmp_path / "op", kernel={"block": "if(MODE == 'wide', 2048, 128)"})
    cache = tmp_path / "cache"

    def compile_in(runner, mode, n=5):
        return runner.ask("compile", arch="sm_90a", shape={"n": n}, config={"MODE": mode})

    with Runner(cache, folder=folder) as runner:
        assert compile_in(runner, "wide")["why"] == "invalid"
        assert not cache.exists()
        assert all(
            compile_in(runner, *what)["ok"] for what in [("slow", 1), ("slow", 9), ("fast",)]
        )
        assert len(list(cache.iterdir())) == 2
    (folder / "k.cu").write_text("#warning noise\n" * 99 + FAULTY + "oops")
    with Runner(cache, folder=folder) as runner:
        reply = compile_in(runner, "slow")
    assert reply["why"] == "compile"
    assert "error" in reply["message"].split("\n")[0]
