"""What an engine is started with."""

import shutil
from dataclasses import dataclass
from pathlib import Path

WEIGHT_SUFFIXES = {".safetensors", ".bin", ".pt", ".gguf"}


class UsageError(Exception):
    """The user's flags are at fault, and not the engine."""


@dataclass(frozen=True)
class Setup:
    folder: Path
    gpus: int
    flags: list[str]

    @property
    def has_weights(self) -> bool:
        return any(file.suffix in WEIGHT_SUFFIXES for file in self.folder.iterdir())

    @property
    def has_tokenizer(self) -> bool:
        return any(self.folder.glob("tokenizer*"))

    def check_gpus(self, wanted: int) -> None:
        if wanted != self.gpus:
            raise UsageError(
                f"the engine's flags ask for {wanted} GPUs, but --tp reserved {self.gpus}; "
                "compare splits a model only by its own --tp"
            )


def model_folder(config: Path, scratch: Path) -> Path:
    """The engines want a folder in which the config has its usual name."""
    if config.name == "config.json":
        return config.parent.absolute()
    (folder := scratch / "model").mkdir(exist_ok=True)
    shutil.copyfile(config, folder / "config.json")
    return folder
