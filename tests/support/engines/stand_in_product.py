"""A copy of gputuned whose MoE ops have the stand-in runner, on a stand-in GPU."""

import json
import shutil

from harness import BUILD, StandinOp

GPU = "GPU-toy,Toy,85899345920,85899345920\n"
TRITON_PARAMS = {"BLOCK_SIZE_M": {"values": [16, 17, 18]}}


class Product:
    def __init__(self, folder):
        self.daemon = folder / "bin/gputuned"
        self.daemon.parent.mkdir(parents=True)
        shutil.copy(BUILD / "bin/gputuned", self.daemon)
        for helper in (BUILD / "bin").glob("gputune-reaper"):
            shutil.copy(helper, self.daemon.parent)
        ops, real = folder / "share/gputune/ops", BUILD / "share/gputune/ops"
        shutil.copytree(real / "moe_backend", ops / "moe_backend")

        def stand_in(name, **manifest):
            shape = json.loads((real / name / "op.json").read_text())["shape"]
            return StandinOp(ops, name, device="gpu", shape=shape, **manifest)

        self.fused_moe = stand_in("fused_moe")
        for name in ("vllm_moe", "sglang_moe"):
            triton = stand_in(name, params=TRITON_PARAMS)
            triton.script(default={"BLOCK_SIZE_M": 16}, best={"BLOCK_SIZE_M": 18})
        (folder / "gpus").write_text(GPU)
        self.variables = {
            "LD_LIBRARY_PATH": str(BUILD / "tests/standin"),
            "STANDIN_GPUS": str(folder / "gpus"),
            "STANDIN_DAEMON": str(self.daemon),
            "GPUTUNE_LOCK_DIR": str(folder),
        }
