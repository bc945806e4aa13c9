"""Where each engine keeps its kernel, and how to find the user's installation."""

import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from gputune_triton.protocol import Failure


@dataclass(frozen=True)
class Engine:
    """Modules and functions have moved between releases; the newest comes first."""

    name: str
    title: str
    kernel_modules: tuple[str, ...]
    config_modules: tuple[str, ...]
    launchers: tuple[str, ...]
    tables_variable: str  # names a folder of the user's own tables
    spare_experts: int  # its token alignment leaves room for this many more

    @property
    def python_variable(self) -> str:
        return f"GPUTUNE_{self.name.upper()}_PYTHON"

    @property
    def source_variable(self) -> str:
        return f"GPUTUNE_{self.name.upper()}_SOURCE"

    def find_package(self) -> Path:
        """The folder of the engine's Python package."""
        if source := os.environ.get(self.source_variable):
            return self.package_under(Path(source).expanduser())
        spec = importlib.util.find_spec(self.name)
        if spec and spec.origin:
            return Path(spec.origin).parent
        raise Failure(
            "error",
            f"{sys.executable} has no {self.title}; in the environment of gputuned (or of "
            f"tunectl --local), set {self.python_variable} to the python that runs {self.title}, "
            f"or {self.source_variable} to a checkout or an unpacked wheel",
        )

    def package_under(self, source: Path) -> Path:
        top_folders = {module.partition(".")[0] for module in self.kernel_modules}
        for folder in (source / "python" / self.name, source / self.name, source):
            if any((folder / top).is_dir() for top in top_folders):
                return folder.resolve()
        found = f"no {self.title} source" if source.is_dir() else "no such folder"
        raise Failure(
            "error",
            f"{self.source_variable}={source}: {found}; expected a checkout, an unpacked wheel, "
            f"site-packages, or the {self.name} folder in one of them",
        )


def version_of(package: Path) -> str:
    for path in (package / "_version.py", package / "version.py"):
        text = path.read_text(errors="replace") if path.exists() else ""
        if match := re.search(r"""^__version__ = (?:version = )?['"](.{1,60}?)['"]""", text, re.M):
            return match[1]
    return "(unknown version)"


VLLM = Engine(
    name="vllm",
    title="vLLM",
    kernel_modules=("model_executor.layers.fused_moe.fused_moe",),
    config_modules=("model_executor.layers.fused_moe.fused_moe",),
    launchers=("invoke_fused_moe_triton_kernel", "invoke_fused_moe_kernel"),
    tables_variable="VLLM_TUNED_CONFIG_FOLDER",
    spare_experts=0,
)
SGLANG = Engine(
    name="sglang",
    title="SGLang",
    kernel_modules=(
        "kernels.ops.moe.fused_moe_triton_kernels",
        "srt.layers.moe.moe_runner.triton_utils.fused_moe_triton_kernels",
        "srt.layers.moe.fused_moe_triton.fused_moe_triton_kernels",
        "srt.layers.moe.fused_moe_triton.fused_moe",
    ),
    config_modules=(
        "srt.layers.moe.moe_runner.triton_utils.fused_moe_triton_config",
        "srt.layers.moe.fused_moe_triton.fused_moe_triton_config",
        "srt.layers.moe.fused_moe_triton.fused_moe",
    ),
    launchers=("invoke_fused_moe_kernel",),
    tables_variable="SGLANG_MOE_CONFIG_DIR",
    spare_experts=1,
)
ENGINES = {engine.name: engine for engine in (VLLM, SGLANG)}
