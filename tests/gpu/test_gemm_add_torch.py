"""gemm_add's plans and torch op against PyTorch in double precision."""

import binding  # noqa: F401
import pytest
from cuda_runner import Runner
from gemm_cases import DTYPES, HOPPER_CONFIGS, PORTABLE_CONFIGS, cublaslt_config, gemm_shape

torch = pytest.importorskip("torch")
import gputune  # noqa: E402
from gputune.ops import gemm_add, gemm_add_table, use  # noqa: E402
from gputune.ops.gemm import GemmAddArguments  # noqa: E402
from gputune.ops.runtime import launch, make_plan  # noqa: E402

CONFIGS = {name: HOPPER_CONFIGS[name] for name in ("large", "split", "skinny")} | {
    "mma": PORTABLE_CONFIGS["mma"],
    "cublaslt": cublaslt_config(2),
}
BATCH, M, N, K = 3, 1500, 2064, 528
GUARD = 1 << 16


def random_operands(m, dtype, batch=(BATCH,)):
    sizes = (*batch, m, K), (*batch, N, K), (*batch, m, N)
    if dtype == "int8":
        a, b, c = (torch.randint(-128, 128, size, device="cuda") for size in sizes)
        return a.char(), b.char(), (c * 1000).int()
    a, b, c = (torch.randn(size, device="cuda") for size in sizes)
    factor = {"bf16": torch.bfloat16, "fp16": torch.float16}[dtype]
    return a.to(factor), (b * K**-0.5).to(factor), c


def is_right(d, a, b, c):
    """Integers are exact. NaN is never right."""
    error = d.double() - (a.double() @ b.double().mT + c.double())
    return d.dtype == c.dtype and bool((error.abs() <= 3e-5).all())


@pytest.fixture(scope="module", params=DTYPES)
def dtype(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture(scope="module", params=CONFIGS)
def run(request, dtype, gpu, cache):
    config, device = CONFIGS[request.param], torch.device("cuda", 0)
    if request.param in HOPPER_CONFIGS and gpu["arch"] != "sm_90a":
        pytest.skip("this kernel needs Hopper")
    if request.param == "cublaslt":
        with Runner(cache) as runner:
            if "cuBLASLt" not in runner.hello("gemm_add")["toolchain"]:
                pytest.skip("no cuBLASLt")
    plan = make_plan("gemm_add", gemm_shape(BATCH, M, N, K, dtype), config, device, cache)

    def multiply(a, b, c, d=None):
        d = torch.full_like(c, 1 << 30) if d is None else d
        launch(plan, GemmAddArguments(a.shape[1], *(t.data_ptr() for t in (a, b, c, d))), device)
        return d

    return multiply


def test_one_plan_serves_every_smaller_m_and_writes_only_d(run, dtype):
    for m in (M, 1, 0, 9, 257):
        a, b, c = random_operands(m, dtype)
        arena = c.new_full((c.numel() + 2 * GUARD,), 7)
        d = run(a, b, c, arena[GUARD + 4 :][: c.numel()].view(c.shape))
        assert is_right(d, a, b, c)
        d.fill_(7)
        assert (arena == 7).all()


def test_results_repeat_bit_for_bit_and_d_may_be_c(run, dtype):
    a, b, c = random_operands(M, dtype)
    first = run(a, b, c)
    assert all(torch.equal(run(a, b, c), first) for _ in range(30))
    in_place = c.clone()
    assert is_right(run(a, b, in_place, in_place), a, b, c)


def test_a_graph_follows_its_inputs(run, dtype):
    a, b, c = random_operands(70, dtype)
    d, graph = run(a, b, c), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run(a, b, c, d)
    a.copy_(random_operands(70, dtype)[0])
    graph.replay()
    assert is_right(d, a, b, c)


def test_a_nan_spoils_only_its_own_row(run, dtype):
    if dtype != "int8":
        a, b, c = random_operands(5, dtype)
        a[1, 4, 0] = torch.nan
        assert run(a, b, c).isnan().sum(2).tolist() == [[0] * 5, [0, 0, 0, 0, N], [0] * 5]


def test_refusals_name_the_cause(run, dtype):
    with pytest.raises(ValueError, match=f"this plan takes 0 to {M}"):
        run(*random_operands(M + 1, dtype))
    a, b, c = random_operands(1, dtype)
    with pytest.raises(ValueError, match="c must be a device address aligned to 16"):
        run(a, b, c.flatten()[1:], c)


def test_the_torch_op_runs_untuned(dtype, tmp_path, cache, monkeypatch):
    monkeypatch.setenv("GPUTUNE_CACHE_DIR", str(cache))
    use(gputune.Client(tmp_path / "socket"))
    for m, batch in (3, ()), (0, ()), (300, (2,)):
        a, b, c = random_operands(m, dtype, batch)
        assert gemm_add_table(b).lookup(1) is None
        assert is_right(gemm_add(a, b, c), a, b, c)
    bias = c[0, 0].expand_as(c)
    assert is_right(gemm_add(a.mT.contiguous().mT, b, bias), a, b, bias)
