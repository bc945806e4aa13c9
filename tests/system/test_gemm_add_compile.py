"""gemm_add's kernels through NVRTC, which needs the toolkit but no GPU."""

import pytest
from cuda_runner import HGMMA_OPCODE, PROGRAM, compile_all, opcodes
from gemm_cases import HOPPER_CONFIGS, PORTABLE_CONFIGS, cublaslt_config, gemm_config, gemm_shape

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")

SHAPE = gemm_shape(2, 300, 512, 4096)
SMALL_MMA = gemm_config("mma", 16, 64)
IGMMA_OPCODE = 0x9F1
HMMA_OPCODE = 0x23C
IMMA_OPCODE = 0x237
LOCAL_STORE_OPCODE = 0x387


def compile_one(cache, config, arch="sm_90a", **axes):
    return compile_all(cache, arch, [(SHAPE | axes, config)], "gemm_add")[0]


@pytest.mark.parametrize(
    "arch, name, dtype, instruction",
    [
        ("sm_90a", "large", "bf16", HGMMA_OPCODE),
        ("sm_90a", "three_warpgroups", "int8", IGMMA_OPCODE),
        ("sm_90a", "skinny_split", "fp16", HGMMA_OPCODE),
        ("sm_80", "mma", "bf16", HMMA_OPCODE),
        ("sm_80", "mma_split", "int8", IMMA_OPCODE),
    ],
)
def test_samples_use_tensor_cores_and_spill_nothing(tmp_path, arch, name, dtype, instruction):
    config = (HOPPER_CONFIGS | PORTABLE_CONFIGS)[name]
    assert compile_one(tmp_path, config, arch, dtype=dtype) == {"ok": True}
    kernels = [set(opcodes(cubin)) for cubin in tmp_path.iterdir()]
    assert len(kernels) == 1 + (config["split_k"] > 1)
    assert sum(instruction in used for used in kernels) == 1
    assert not any(LOCAL_STORE_OPCODE in used for used in kernels)


def test_sizes_and_run_time_parameters_share_one_kernel(tmp_path):
    assert compile_one(tmp_path, SMALL_MMA)["ok"]
    other = SMALL_MMA | {"stages": 2, "group": 1}
    assert compile_one(tmp_path, other, batch=1, m=1, n=4, k=8)["ok"]
    assert len(list(tmp_path.iterdir())) == 1


def test_cublaslt_compiles_nothing(tmp_path):
    assert compile_one(tmp_path, cublaslt_config(8))["ok"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arch, axes, config, cause",
    [
        ("sm_80", {}, gemm_config("wgmma", 128, 128), "needs Hopper"),
        ("sm_86", {}, gemm_config("mma", 128, 256, 2), "in 99 KiB"),
        ("sm_80", {}, gemm_config("mma", 48, 64), "power of two"),
        ("sm_90a", {}, gemm_config("mma", 64, 64, 1, (2, 1)), "no clusters"),
        ("sm_90a", {}, gemm_config("wgmma", 32, 128), "multiple of 64 as block_m"),
        ("sm_90a", {}, gemm_config("wgmma", 256, 256), "do not fit in registers"),
        ("sm_90a", {}, gemm_config("wgmma", 128, 128, 1, (3, 1)), "1, 2 or 4"),
        ("sm_90a", {}, gemm_config("wgmma", 128, 128, stages=1), "at least 2"),
        ("sm_90a", {}, gemm_config("skinny", 16, 128, 1, (1, 2)), "1 as cluster_n"),
        ("sm_90a", {}, gemm_config("skinny", 64, 256), "more block_k_bytes"),
        ("sm_90a", {}, cublaslt_config(9), "heuristic must be"),
        ("sm_90a", {}, {}, "wgmma, skinny, mma or cublaslt"),
        ("sm_90a", {"n": 6}, SMALL_MMA, "n must be a multiple of 4"),
        ("sm_90a", {"k": 12}, SMALL_MMA, "k must be a multiple of 8"),
        ("sm_90a", {"k": 24, "dtype": "int8"}, SMALL_MMA, "multiple of 16"),
        ("sm_90a", {"m": 1 << 30}, SMALL_MMA, "at most 2^36"),
        ("sm_90a", {"dtype": "fp32"}, SMALL_MMA, "bf16, fp16 or int8"),
        ("sm_90a", {"alpha": 2}, SMALL_MMA, "no axis 'alpha'"),
    ],
)
def test_what_cannot_run_is_refused_before_compiling(tmp_path, arch, axes, config, cause):
    reply = compile_one(tmp_path, config, arch, **axes)
    assert reply["why"] == "invalid"
    assert cause in reply["message"]
    assert not list(tmp_path.iterdir())
