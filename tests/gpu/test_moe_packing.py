"""Packing and unpacking 4-bit weights."""

import ctypes
import zlib

import pytest
from cuda_runner import FOUR_BIT_CONFIGS, moe_shape

torch = pytest.importorskip("torch")
from engines.nibbles import into_words  # noqa: E402
from four_bit import Stored, dequantised, random_stored  # noqa: E402
from plans import DTYPES, Layer, Plan, random_layer  # noqa: E402

from gputune.errors import InvalidError  # noqa: E402
from gputune.ops.moe_packing import FOUR_BIT, pack  # noqa: E402
from gputune.plans import _library  # noqa: E402

pytestmark = pytest.mark.usefixtures("hopper")

ROWS, DEPTH = 4096, 128


def identity(quant, dtype, zero_points):
    """An up matrix that passes a token's first DEPTH features on."""
    zero, one = (8, 9) if quant.startswith("int4") else (0, 2)
    codes = torch.where(torch.eye(DEPTH, ROWS, device="cuda")[None] == 1, one, zero)
    scales = torch.ones(1, DEPTH, ROWS // FOUR_BIT[quant], device="cuda")
    own = {"mxfp4": torch.float8_e8m0fnu, "nvfp4": torch.float8_e4m3fn}.get(quant, dtype)
    zeros = into_words(8 * scales, 1) if zero_points else None
    overall = scales[:, 0, :1].contiguous() if quant == "nvfp4" else None
    return Stored(into_words(codes, 2).view(torch.uint8), scales.to(own), zeros, overall)


def every_code_and_scale(quant, dtype, zero_points):
    """Each group has all 16 codes, and over the rows each code comes to each place with each scale.
    In MXFP4 a row's groups lie as far apart as the dtype allows."""
    groups = DEPTH // FOUR_BIT[quant]
    row, column, group = (torch.arange(n, device="cuda") for n in (ROWS, DEPTH, groups))
    codes = into_words(((row[:, None] + column) % 16)[None], 2).view(torch.uint8)
    level = (row // 16)[None, :, None]
    if quant == "mxfp4":
        span = 126 if dtype == torch.bfloat16 else 24
        exponents = (level - span * group // (groups - 1)).clamp(0, 254)
        return Stored(codes, exponents.to(torch.uint8))
    if quant == "nvfp4":
        scales = ((level + 37 * group) % 256).to(torch.uint8)
        scales = scales.where(scales & 0x7F != 0x7F, 0).view(torch.float8_e4m3fn)
        return Stored(codes, scales, None, torch.full((1, 1), 0.25, device="cuda"))
    # From the least subnormal up to where 15 times the scale would overflow, in both signs.
    most = int(torch.tensor(torch.finfo(dtype).max / 16, dtype=dtype).view(torch.int16))
    bits = 1 + (level * groups + group) * (most - 1) // (256 * groups - 1)
    scales = bits.short().view(dtype) * (1 - 2 * (level % 2)).to(dtype)
    zeros = into_words((level + group + row[:, None] // 3) % 16, 1) if zero_points else None
    return Stored(codes, scales, zeros)


@pytest.mark.parametrize("dtype_name", DTYPES)
@pytest.mark.parametrize(
    ("quant", "zero_points"),
    [*((quant, 0) for quant in FOUR_BIT), ("int4_group32", 1), ("int4_group128", 1)],
)
def test_unpacking_is_exact(cache, quant, zero_points, dtype_name):
    """A token that is 1 in one feature reads a column of the down matrix out."""
    dtype = DTYPES[dtype_name]
    up, down = (make(quant, dtype, zero_points) for make in (identity, every_code_and_scale))
    options = dict(quant=quant, activation="relu2")
    layer = Layer(
        torch.eye(DEPTH, ROWS, device="cuda", dtype=dtype),
        torch.zeros(DEPTH, 1, device="cuda", dtype=torch.int32),
        torch.ones(DEPTH, 1, device="cuda"),
        up.packed("gate_up", dtype=dtype, **options),
        down.packed("down", dtype=dtype, **options),
        options | {"zero_points": bool(zero_points)},
    )
    expected = dequantised(down, quant, dtype)[0].T.to(dtype)
    shape = moe_shape(DEPTH, 1, 1, ROWS, DEPTH, dtype_name, zero_points=zero_points, **options)
    for name in "team", "gemv":
        out = Plan(shape, FOUR_BIT_CONFIGS[name], cache)(layer, torch.empty_like(layer.x))
        assert torch.equal(out, expected), (name, (out != expected).nonzero()[:4].tolist())


@pytest.mark.parametrize(("quant", "nan"), [("mxfp4", 255), ("nvfp4", 0x7F)])
def test_a_scale_that_is_no_number_spoils_its_own_row_alone(quant, nan):
    layer = random_layer(moe_shape(3, 1, 1, 128, 64, quant=quant))
    layer.stored["down"].scales.view(torch.uint8)[0, 5, 1] = nan
    layer.down = layer.stored["down"].packed("down", quant=quant)
    out = layer.experts()(layer.x, layer.ids, layer.weights)
    assert (~out.isfinite()).nonzero().tolist() == [[0, 5], [1, 5], [2, 5]]


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("quant", ["int4_group32", "int4_group128"])
def test_every_source_packs_to_the_same_bytes(quant, zero_points):
    stored = random_stored((3, 256, 384), 1, quant, torch.float16, zero_points)
    options = dict(quant=quant, dtype=torch.float16)
    expected = stored.packed("gate_up", **options)
    others = {source: stored.written_by(source) for source in ("gptq", "gptq_v2", "awq")}
    others["rows"] = stored._replace(codes=stored.codes.view(torch.int32))
    for source, other in others.items():
        assert torch.equal(other.packed("gate_up", source=source, **options), expected), source


def test_experts_may_be_packed_one_by_one():
    layer = random_layer(moe_shape(1, 3, 1, 128, 64, quant="nvfp4"))
    parts = [layer.stored["gate_up"].of_experts(slice(e, e + 1)) for e in range(3)]
    assert torch.equal(
        torch.cat([p.packed("gate_up", quant="nvfp4") for p in parts]), layer.gate_up
    )


@pytest.mark.parametrize(
    ("quant", "zero_points"), [("mxfp4", 0), ("nvfp4", 0), ("int4_group128", 1), ("none", 0)]
)
def test_c_gives_the_size_of_a_packed_expert(cache, quant, zero_points):
    shape = moe_shape(1, 3, 1, 256, 128, quant=quant, zero_points=zero_points)
    layer, plan = random_layer(shape), Plan(shape, None, cache).plan
    size = _library().gputune_fused_moe_packed_bytes
    size.restype = ctypes.c_size_t
    expected = [matrix[0].nbytes * (quant != "none") for matrix in (layer.gate_up, layer.down)]
    assert [size(plan._pointer, matrix) for matrix in range(3)] == [*expected, 0]


def test_another_layout_and_operands_of_another_format_are_refused(monkeypatch):
    layer = random_layer(moe_shape(1, 2, 1, 128, 64, quant="mxfp4"))
    codes, scales, *_ = layer.stored["down"]
    with pytest.raises(InvalidError, match="no use for global_scales"):
        pack("down", codes, scales, quant="mxfp4", global_scales=layer.weights)
    monkeypatch.setattr("gputune.ops.moe_packing.LAYOUT", 2)
    with pytest.raises(InvalidError, match="packs into layout 1, not 2"):
        pack("down", codes, scales, quant="mxfp4")


@pytest.mark.parametrize(
    ("quant", "zero_points", "checksum"),
    [
        ("mxfp4", 0, 2359367359),
        ("nvfp4", 0, 4261322219),
        ("int4_group32", 0, 2400012597),
        ("int4_group32", 1, 3323094156),
        ("int4_group64", 0, 1329929923),
        ("int4_group128", 0, 4096633464),
        ("int4_group128", 1, 2457800140),
    ],
)
def test_layout_1_never_changes(quant, zero_points, checksum):
    """Users may have stored packed weights. The checksums are from its first release."""
    stored = every_code_and_scale(quant, torch.bfloat16, zero_points)
    matrices = [stored.packed(name, quant=quant) for name in ("gate_up", "down")]
    assert zlib.crc32(torch.cat(matrices).cpu().numpy().tobytes()) == checksum
