"""A captured launch comes back as it was, and its kernel compiles without a GPU."""

import fcntl
import json
import os
import random
import subprocess
import sys

import pytest
from harness import ROOT, eventually

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

from gputune.author.definition import Definition  # noqa: E402
from gputune.author.problem import Problem  # noqa: E402
from gputune.autotune import arguments, capture, loading  # noqa: E402
from gputune.autotune.folder import MAX_LAUNCHES, Folder  # noqa: E402
from gputune.autotune.kernel import Launch, Origin, Unreplayable, autotuner_in  # noqa: E402
from gputune.autotune.replay import OUTLIERS, Replay  # noqa: E402
from gputune.autotune.runner import CapturedBackend  # noqa: E402
from gputune.autotune.space import Space  # noqa: E402
from gputune_triton.builder import Builder  # noqa: E402
from gputune_triton.device import Device  # noqa: E402
from gputune_triton.protocol import Failure  # noqa: E402


def replayed(**values):
    recording = arguments.Recording(values)
    description = json.loads(json.dumps(recording.description, allow_nan=False))
    assert sum(tensor.nbytes for tensor in recording.data) <= arguments.LAUNCH_BYTES
    tensors = arguments.make_tensors(description, recording.data, "cpu")
    return [arguments.decode(value, tensors) for value in description["values"].values()]


@pytest.mark.parametrize("seed", range(20))
def test_views_keep_their_layout_values_and_shared_memory(seed):
    dice = random.Random(seed)
    dtype = dice.choice([torch.bfloat16, torch.float8_e4m3fn, torch.int32, torch.bool])
    whole = (3 * torch.randn(dice.choice([9, 2000]), 20, 16)).to(dtype)

    def view():
        part = whole[dice.randrange(8) :][:3, :: dice.randint(1, 3), dice.randrange(5) :]
        return dice.choice([part, part.mT, part[:1].expand(4, -1, -1), part[:0], part[0, 0, 0]])

    before = view(), view()
    after = replayed(a=before[0], b=before[1])
    for old, new in zip(before, after, strict=True):
        assert (new.dtype, new.stride()) == (old.dtype, old.stride())
        assert torch.equal(new.float(), old.float())
        assert new.storage_offset() % 16 == old.storage_offset() % 16
    apart = [b.storage_offset() - a.storage_offset() for a, b in (before, after)]
    assert apart[0] == apart[1]
    assert after[0].untyped_storage().data_ptr() == after[1].untyped_storage().data_ptr()


def test_large_tensors_get_similar_values_and_indices_their_own():
    torch.manual_seed(0)
    decay, indices = -3 - torch.rand(1 << 20), torch.randperm(1 << 20)
    decay[::5] = float("nan")
    decay[1::5] = 1e30
    many = {f"x{number}": torch.rand(1 << 19) for number in range(9)}
    new_decay, new_indices, *_ = replayed(decay=decay, indices=indices, **many)
    assert new_decay.min() >= -4 and new_decay.max() <= -3 and new_decay.std() > 0.2
    assert torch.equal(new_indices, indices)


def test_other_arguments_keep_their_types():
    x = torch.ones(16, 16)
    plain = [None, True, 2**40, float("inf"), "silu", (1, (2.0, [3])), tl.float16, torch.int8]
    descriptor = TensorDescriptor.from_tensor(x, [4, 16])
    *same, new = replayed(**{f"a{i}": value for i, value in enumerate(plain)}, d=descriptor)
    assert repr(same) == repr(plain)
    assert new.block_shape == [4, 16] and torch.equal(new.base, x)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: len, "argument a is a builtin_function"),
        (lambda: torch.tensor([torch.ones(1 << 20).data_ptr(), 0]), "a holds addresses"),
        (lambda: torch.zeros(3 << 20, dtype=torch.int64), "integer tensors exceed 16 MiB"),
        (lambda: torch.ones(1, device="meta"), "one device"),
    ],
)
def test_what_cannot_be_replayed_is_named(make, words):
    with pytest.raises(Unreplayable, match=words):
        arguments.Recording({"x": torch.ones(1), "a": make()})


def test_configs_of_mixed_kinds_come_back():
    configs = [
        triton.Config({"TILE": (4, 8), "SCALE": 0.5, "TYPE": tl.float16}, maxnreg=128),
        triton.Config({"TILE": (48,), "SCALE": 1, "TYPE": None, "EXTRA": True}),
    ]
    space = Space(type("Tuner", (), {"configs": configs}))
    assert [space.config(fields) for fields in space.listed] == configs
    mixed = space.config(space.listed[1] | {n: space.listed[0][n] for n in ("TILE", "maxnreg")})
    assert mixed.kwargs == {"TILE": (4, 8), "SCALE": 1, "TYPE": None, "EXTRA": True}
    assert mixed.maxnreg == 128


SCRIPT = """
import triton
import triton.language as tl

CONFIGS = []
for block in (24, 32):
    CONFIGS.append(triton.Config({"BLOCK": block}))

@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def fill(out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), n)
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Only running all of it gives its configs. Returns its file and its autotuner."""
    monkeypatch.setenv("GPUTUNE_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("TRITON_CACHE_DIR", "TRITON_DISABLE_LINE_INFO", "TRITON_STORE_BINARY_ONLY"):
        monkeypatch.setenv(name, str(tmp_path / "cache") if "DIR" in name else "1")
    file = tmp_path / "train.py"
    file.write_text(SCRIPT)
    scope = {"__file__": str(file), "__name__": "__main__"}
    exec(compile(SCRIPT, file, "exec"), scope)
    return file, scope["fill"]


def record(folder, tuner, n):
    launch = Launch(tuner, (1,), (torch.zeros(32), n), {})
    return capture.record(folder, launch, tuner.configs)


def test_a_script_is_run_whole_only_if_guarded_and_compiles_ahead(script, tmp_path, monkeypatch):
    file, tuner = script
    entry = record(tmp_path, tuner, 5)
    monkeypatch.chdir(tmp_path / entry["op"])
    with torch.enable_grad():
        with pytest.raises(Failure, match="importing the script would run it"):
            CapturedBackend(Origin.of(tuner))
        file.write_text(SCRIPT + 'if __name__ == "__main__":\n    raise SystemExit\n')
        backend = CapturedBackend(Origin.of(tuner))
    backend.device, backend._compiler = "cpu", Builder(Device(90))
    # Launching needs a GPU, so what is prepared is the config that reached that step.
    monkeypatch.setattr("gputune.autotune.runner.Problem", lambda *_: None)
    assert backend.prepare(entry["shape"], False)["default"]["BLOCK"] == 32
    assert len(list(tmp_path.rglob("fill.cubin"))) == 1


AHEAD = """
import sys
from gputune.autotune import runner
from gputune.autotune.kernel import Origin
from gputune_triton.builder import Builder
from gputune_triton.device import Device

class WithoutGpu(runner.CapturedBackend):
    _compiler = Builder(Device(90))

    def hello(self):
        return {"running": self._compiler.running()}

runner.serve(Origin("train", sys.argv[1], "fill", True), WithoutGpu)
"""


def test_a_runner_started_ahead_compiles_when_a_worker_is_free(script, tmp_path):
    file = script[0]
    text = SCRIPT.replace("(CONFIGS,", '([triton.Config({"BLOCK": n}) for n in (8, 16, 32)],')
    file.write_text(text)
    scope = {"__file__": str(file), "__name__": "__main__"}
    exec(compile(text, file, "exec"), scope)
    folder = tmp_path / record(tmp_path, scope["fill"], 5)["op"]
    (tmp_path / "cache/workers").mkdir(parents=True)

    def start():
        env = os.environ | {"GPUTUNE_AHEAD": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", AHEAD, file], cwd=folder, env=env, **pipes)

    def compiled():
        # Unlike rglob, this passes over a temporary folder that Triton removes meanwhile.
        return sum("fill.cubin" in files for _, _, files in os.walk(tmp_path))

    with open(tmp_path / "cache/workers/0", "w") as lock, start() as asked, start() as waiting:
        fcntl.flock(lock, fcntl.LOCK_EX)
        reply = asked.communicate(b'{"do": "hello", "protocol": 1}\n')[0]
        assert (json.loads(reply), compiled()) == ({"ok": True, "running": 0}, 0)
        lock.close()
        eventually(lambda: compiled() == 3, "all configs to be compiled")
    assert waiting.returncode == 0


def verdict(reference, candidate, **options):
    """Of a launch that is `candidate(x, out)`."""
    launches = {"reference": reference, "candidate": candidate}
    definition = Definition(
        lambda: (torch.ones(10_000), torch.zeros(10_000)),
        lambda x, out, name: (launches[name](x, out), None)[1],
        **options,
    )
    try:
        Problem(definition, {}, {"name": "reference"}).check({"name": "candidate"})
    except Failure as failure:
        return failure.why
    return "right"


def test_only_some_configs_need_write_to_scratch_space():
    def direct(x, out):
        out.copy_(2 * x)

    def staged(x, out):
        out.copy_(x.mul_(2))

    for pair in [(direct, staged), (staged, direct)]:
        assert (verdict(*pair, scratch=[0]), verdict(*pair)) == ("right", "wrong")
    assert verdict(staged, lambda x, out: (staged(x, out), x.neg_()), scratch=[0]) == "wrong"
    assert verdict(direct, lambda x, out: None, scratch=[1]) == "wrong"


def test_restore_value_names_the_scratch_space(script, tmp_path):
    tuner = script[1]
    entry = record(tmp_path, tuner, 5)
    replay = Replay(tuner, Space(tuner), Folder(tmp_path / entry["op"]), entry["shape"], "cpu")
    tuner.restore_value = ["n", "out"]
    assert replay.definition(replay.listed[0]).scratch == [0]


@pytest.mark.parametrize(
    "count, error, why", [(10, 1e-3, "right"), (11, 1e-3, "wrong"), (1, 1e-2, "wrong")]
)
def test_a_few_values_may_be_a_little_further_off(count, error, why):
    def off(x, out):
        out.copy_(x)[:count] += error

    assert verdict(lambda x, out: out.copy_(x), off, outliers=OUTLIERS) == why


def test_launches_are_bounded_and_go_with_the_code(script, tmp_path):
    tuner = script[1]
    for n in [*range(MAX_LAUNCHES), 0]:
        folder = Folder(tmp_path / record(tmp_path, tuner, n)["op"])
    with pytest.raises(Unreplayable, match="first 64 keys"):
        record(tmp_path, tuner, -1)
    tuner.configs.reverse()
    record(tmp_path, tuner, -1)
    assert [launch["shape"]["n"] for launch in folder.launches()] == [-1]
    assert len(list(folder.path.glob("launches/*"))) == 2


def test_vllms_kernels_load_without_vllm():
    release = ROOT / ".deps/releases/vllm-0.35.0"
    if not release.exists():
        pytest.skip("no source of vLLM")
    module = "vllm.model_executor.layers.mamba.ops.ssd_chunk_state"
    file = release / f"{module.replace('.', '/')}.py"
    origin = Origin(module, str(file), "_chunk_state_fwd_kernel", False)
    tuner = autotuner_in(loading.definition_alone(origin))
    assert Origin.of(tuner).attribute == origin.attribute
    assert len(Space(tuner).listed) == len(tuner.configs) > 1
    assert module not in sys.modules
    # Which softplus it calls depends on whether vLLM has found Triton.
    origin = Origin(module, str(file), "_chunk_cumsum_fwd_kernel", False)
    scope = autotuner_in(loading.definition_alone(origin)).base_fn.__globals__
    assert "log1p" not in scope["softplus"].src
