"""vLLM's and SGLang's tables, in and out. A stand-in runner does the tuning."""

import json

import pytest
from harness import Gpu
from tables import MIXTRAL, SWEEP, load_all, save, standin_program, tiles
from tunectl_harness import Tunectl

NAME = "E=8,N=1792,device_name=NVIDIA_H200.json"
LAYER = ("experts=8", "topk=2", "hidden=4096", "intermediate=1792")
EXPORT = ("export", "--format", "vllm", "out")
TABLE = {"64": tiles(32, waves_per_eu=2, ratio=0.5, odd=None), "1": tiles(16)}


@pytest.fixture
def runner(node):
    node.set_gpus(Gpu("GPU-0", "NVIDIA H200 NVL"))
    op = standin_program(node, "engine-python", preamble='[ "$1" != -S ] || exit 0')
    op.script(target="NVIDIA H200 NVL", toolchain="Engine 1.2.3, Triton 3.6.0, CUDA 13.0")
    op.script(default=tiles(16), best={"BLOCK_SIZE_M": 16})
    node.env |= dict.fromkeys(["GPUTUNE_VLLM_PYTHON", "GPUTUNE_SGLANG_PYTHON"], "engine-python")
    return op


@pytest.fixture
def ctl(node, runner):
    return Tunectl(node.start())


def tune(ctl, *words, op="vllm_moe"):
    axes = {word.partition("=")[0]: word for word in LAYER + words}
    ctl.run("tune", op, *axes.values(), "--trials", "40", "--wait")


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_every_sample_comes_back(ctl, tables_of, engine):
    originals = load_all(tables_of(engine))
    nameless = [name for name in originals if "device_name=," in name]
    result = ctl.json("import", tables_of(engine), status=2 if nameless else 0)
    assert {file["format"] for file in result["files"]} == {engine}
    assert ["device_name" in entry["why"] for entry in result["failed"]] == [True] * len(nameless)
    ctl.run("export", "--format", engine, "out")
    copies = load_all(ctl.cwd / ("out" if engine == "vllm" else "out/configs"))
    assert copies == {name: rows for name, rows in originals.items() if name not in nameless}
    assert all(list(rows) == list(originals[name]) for name, rows in copies.items())


def test_a_tuned_table_has_the_engines_name_and_nothing_but_rows(ctl):
    tune(ctl)
    assert "VLLM_TUNED_CONFIG_FOLDER=out" in ctl.text(*EXPORT)
    assert load_all(ctl.cwd / "out") == {NAME: {str(tokens): tiles(16) for tokens in SWEEP}}
    side = json.loads((ctl.cwd / f"out/{NAME}.gputune").read_text())["rows"]["64"]
    assert (side["time_us"], side["kernel"], side["shape"]["hidden"]) == (164, "k1", 4096)
    assert sorted(path.name for path in (ctl.cwd / "out").iterdir()) == [NAME, f"{NAME}.gputune"]


@pytest.mark.parametrize(
    ("engine", "path"),
    [
        ("vllm", "E=8,N=1792,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128,64].json"),
        (
            "sglang",
            "configs/triton_3_6_0/"
            "E=8,N=1792,device_name=NVIDIA_H200_NVL,dtype=fp8_w8a8,block_shape=[128, 64].json",
        ),
    ],
)
def test_a_partial_table_needs_consent(ctl, engine, path):
    tune(ctl, "tokens=1,4096", "dtype=fp8", "block_n=128", "block_k=64", op=f"{engine}_moe")
    message = ctl.error("export", "--format", engine, "out", status=1)
    assert "tokens=2,4,8," in message and "--allow-partial" in message
    assert load_all(ctl.cwd / "out") == {}
    ctl.run("export", "--format", engine, "out", "--allow-partial")
    assert load_all(ctl.cwd / "out") == {path: {"1": tiles(), "4096": tiles()}}


def test_two_models_never_share_a_file(ctl):
    for hidden in (4096, 2048):
        save(ctl.cwd / NAME, {"1": tiles(hidden // 64)})
        ctl.run("import", NAME, f"hidden={hidden}", "topk=2")
    assert "hidden=2048 or hidden=4096" in ctl.error(*EXPORT, "--allow-partial", status=1)
    ctl.run(*EXPORT, "hidden=2048")
    assert load_all(ctl.cwd / "out") == {NAME: {"1": tiles(32)}}
    assert "nothing to export" in ctl.error(*EXPORT, "--target", "NVIDIA L4", status=3)
    assert "did you mean 'hidden'" in ctl.error(*EXPORT, "hiden=2048")


def test_only_our_own_untouched_files_are_overwritten(ctl):
    written = save(ctl.cwd / "out" / NAME, {"1": tiles(128)})
    ctl.run("import", save(ctl.cwd / NAME, TABLE))
    assert "--force" in ctl.error(*EXPORT, status=1)
    assert json.loads(written.read_text()) == {"1": tiles(128)}
    ctl.run(*EXPORT, "--force")
    assert not ctl.json(*EXPORT)["files"][0]["changed"]
    ctl.run("import", save(ctl.cwd / NAME, {"2": tiles(64)}))
    with written.open() as reader:
        ctl.run(*EXPORT)
        assert json.load(reader) == TABLE
    assert json.loads(written.read_text()) == {"2": tiles(64)}
    save(written, {"2": tiles(256)})
    assert "edited" in ctl.error(*EXPORT, status=1)


def test_tuning_beside_every_sample(ctl, tables_of):
    ctl.run("import", tables_of("vllm"))
    tune(ctl, "tokens=1,64")
    ctl.run(*EXPORT)
    original = load_all(tables_of("vllm"))[NAME]
    rows = load_all(ctl.cwd / "out")[NAME]
    assert rows == original | {"1": tiles(16), "64": tiles(16)}


def test_a_model_completes_the_shapes(ctl):
    ctl.run("import", save(ctl.cwd / "tables" / NAME, TABLE))
    assert "--model" in ctl.error("get", "vllm_moe", "tokens=40", *LAYER, status=3)
    save(ctl.cwd / "tables" / NAME.replace("1792", "1000"), TABLE)
    model = save(ctl.cwd / "tables/config.json", MIXTRAL)
    result = ctl.json("import", "tables", "--model", model)
    assert (len(result["files"]), len(result["skipped"])) == (1, 2)
    winner = ctl.json("get", "vllm_moe", "tokens=40", *LAYER)
    assert (winner["origin"], winner["target"]) == ("imported", "NVIDIA H200 NVL")
    assert winner["config"] == tiles(32, waves_per_eu=2)


def test_an_import_and_a_tune_give_a_model_the_same_shape(ctl):
    weights = {"num_bits": 8, "type": "float", "strategy": "channel"}
    groups = {"all": {"weights": weights, "input_activations": {"num_bits": 8}}}
    quantised = {"quant_method": "compressed-tensors", "config_groups": groups}
    changes = {"mlp_hidden_act": "relu2", "quantization_config": quantised}
    model = save(ctl.cwd / "config.json", MIXTRAL | changes)
    for engine, mark in [("vllm", ""), ("sglang", ",per_channel_quant=True")]:
        words = (f"{engine}_moe", "--model", model, "--ep", "8", "tokens=1", "--dry-run")
        plan = ctl.json("tune", *words, "--target", "G")
        assert plan["files"] == [f"E=1,N=14336,device_name=G,dtype=fp8_w8a8{mark}.json"]
        expected = {"topk": 2, "global_experts": 8, "gated": False, "per_channel_quant": True}
        assert expected.items() <= plan["shapes"][0].items()
        ctl.run("import", save(ctl.cwd / plan["files"][0], {"1": tiles()}), "--model", model)
        assert [winner["shape"] for winner in ctl.json("list", words[0])] == plan["shapes"]
    per_tensor = "E=1,N=14336,device_name=G,dtype=fp8_w8a8.json"
    plan = ctl.json("tune", "sglang_moe", per_tensor, "--model", model, "--dry-run")
    assert plan["files"] == [per_tensor]


@pytest.mark.parametrize("step", [1, -1], ids=["open-then-keyed", "keyed-then-open"])
def test_an_edited_table_replaces_its_import_with_or_without_a_model(ctl, step):
    first, second = [(), ("hidden=4096", "topk=2")][::step]
    ctl.run("import", save(ctl.cwd / NAME, {"1": tiles(16), "2": tiles(32)}), *first)
    edited = {"8": tiles(128), "1": tiles(64)}
    ctl.run("import", save(ctl.cwd / NAME, edited), *second)
    ctl.run(*EXPORT)
    assert list(json.loads((ctl.cwd / "out" / NAME).read_text()).items()) == list(edited.items())
    assert ctl.json("get", "vllm_moe", "tokens=2", *LAYER)["config"] == tiles(64)


@pytest.mark.parametrize("axes", [(), ("hidden=4096", "topk=2")], ids=["open", "keyed"])
def test_imports_challenge_and_winners_lie_over_them(ctl, runner, axes):
    unlisted = tiles(16, GROUP_SIZE_M=7)
    runner.script(best={"BLOCK_SIZE_M": 16, "GROUP_SIZE_M": 7})
    table = {"1": unlisted, "2": tiles(64), "5": tiles(128)}
    ctl.run("import", save(ctl.cwd / NAME, table), *axes)
    tune(ctl, "tokens=1,2")
    ctl.run(*EXPORT)
    rows = load_all(ctl.cwd / "out")[NAME]
    assert (rows["1"], rows["2"]["BLOCK_SIZE_M"], rows["5"]) == (unlisted, 16, tiles(128))


def test_sglang_keeps_a_table_for_each_triton(ctl):
    name = NAME.replace("H200", "H200_NVL")
    old = {f"triton_3_2_0/{name}": {"1": tiles(32)}, f"triton_3_10_1/{name}": TABLE}
    for path, table in old.items():
        save(ctl.cwd / "in" / path, table)
    ctl.run("import", "in")
    tune(ctl, "tokens=2", op="sglang_moe")
    ctl.run("export", "--format", "sglang", "out")
    new = {f"triton_3_6_0/{name}": TABLE | {"2": tiles(16)}}
    assert load_all(ctl.cwd / "out/configs") == old | new


def test_files_as_people_save_them(ctl):
    text = json.dumps(TABLE, indent="\t").replace("\n", "\r\n")
    edited = text.replace('"1"', '" 1 "').replace(": 64", ": 64.0")
    forms = [(NAME, text.encode(code)) for code in ("utf-8-sig", "utf-16", "utf-16-be")]
    names = [NAME + ".txt", NAME.replace(".json", ".JSON"), NAME.replace("=", "%3D")]
    for number, (name, content) in enumerate(forms + [(name, edited.encode()) for name in names]):
        folder = ctl.cwd / f"in {number}"
        folder.mkdir()
        (folder / name).write_bytes(content)
        (folder / f"._{name}").write_bytes(b"\0\5\26\7")
        assert ctl.json("import", folder)["files"][0]["rows"] == 2
        ctl.run(*EXPORT)
        assert load_all(ctl.cwd / "out") == {NAME: TABLE}


def test_a_bad_file_is_named_and_the_others_go_in(ctl):
    good = json.dumps({"1": tiles(), "2": tiles(32)}, indent=4)
    bad = [
        (good[:-2], "line 17", "ends too early"),
        (good.replace('"2"', '"two"'), "line 10", "token count"),
        (good.replace('"2"', '"01"'), "line 10", "twice"),
        (good.replace(": 32", ': "32"'), "line 11", "BLOCK_SIZE_M"),
        (good.replace(": 32", ": 0"), "line 11", "BLOCK_SIZE_M"),
        (good.replace('"BLOCK_SIZE_M": 32,', ""), "line 10", "lacks BLOCK_SIZE_M"),
        (f"```json\n{good}\n```", "line 1", "Markdown"),
        ("", "line 1", "empty"),
        ("[]", "line 1", "object"),
        ("{}", "line 1", "no rows"),
    ]
    save(ctl.cwd / "in" / NAME, TABLE)
    for number, (text, _, _) in enumerate(bad):
        (ctl.cwd / "in" / NAME.replace("E=8", f"E=1{number}")).write_text(text)
    (ctl.cwd / "in/mine.json").write_text(good)
    *broken, unnamed = ctl.json("import", "in", status=2)["failed"]
    for entry, (_, line, cause) in zip(broken, bad, strict=True):
        assert entry["why"].startswith(f"{entry['path']}: {line}"), entry
        assert cause in entry["why"], entry
    assert "rename it" in unnamed["why"]
    assert {winner["shape"]["experts"] for winner in ctl.json("list")} == {8}


def test_a_target_mends_an_empty_device_name(ctl):
    path = save(ctl.cwd / "E=8,N=1792,device_name=.json", TABLE)
    assert "--target" in ctl.error("import", path)
    ctl.run("import", path, "--target", "NVIDIA H200")
    ctl.run(*EXPORT)
    assert load_all(ctl.cwd / "out") == {NAME: TABLE}
