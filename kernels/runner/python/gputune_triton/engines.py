"""The serving engines, and how to find the user's installation."""

import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from gputune_triton.protocol import Failure


@dataclass(frozen=True)
class Engine:
    name: str
    title: str
    top_folder: str  # tells its package from the folders around it
    tables_variable: str  # names a folder of the user's own tables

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
        for folder in (source / "python" / self.name, source / self.name, source):
            if (folder / self.top_folder).is_dir():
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


VLLM = Engine("vllm", "vLLM", "model_executor", "VLLM_TUNED_CONFIG_FOLDER")
SGLANG = Engine("sglang", "SGLang", "srt", "SGLANG_MOE_CONFIG_DIR")
ENGINES = {engine.name: engine for engine in (VLLM, SGLANG)}
