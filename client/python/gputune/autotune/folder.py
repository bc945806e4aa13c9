"""The op folder that capture writes and the runner reads."""

import contextlib
import fcntl
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from gputune._json_file import read_json
from gputune.autotune.kernel import Origin, Unreplayable, digest
from gputune.autotune.space import Space
from gputune_triton.protocol import Fields

MAX_LAUNCHES = 64
SCRIPT = '''"""Written by `tunectl capture`, which replaces it."""

import sys

sys.path[:0] = {paths!r}

from gputune.autotune.kernel import Origin
from gputune.autotune.runner import serve

serve({origin!r})
'''


def _write(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _own_paths() -> list[str]:
    """Where this process imports from, beyond what its interpreter always does."""
    paths = (Path(entry).absolute() for entry in sys.path)
    standard = [Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)]
    return [str(p) for p in paths if p.exists() and not any(map(p.is_relative_to, standard))]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _launch_path(self, shape: Fields) -> Path:
        return self.path / "launches" / f"{digest(json.dumps(shape, sort_keys=True), 16)}.json"

    def _launch_paths(self) -> list[Path]:
        return sorted(self.path.glob("launches/*.json"))

    def launch(self, shape: Fields) -> Fields | None:
        path = self._launch_path(shape)
        return read_json(path) if path.exists() else None

    def launches(self) -> list[Fields]:
        return [read_json(path) for path in self._launch_paths()]

    def data(self, shape: Fields) -> Any:
        return torch.load(self._launch_path(shape).with_suffix(".pt"), weights_only=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """All ranks of a program capture into one folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        with open(self.path / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def lacks(self, shape: Fields, kernel: str) -> bool:
        launch = self.launch(shape)
        return launch is None or launch["kernel"] != kernel

    def add(self, launch: Fields, data: list[torch.Tensor]) -> None:
        """Launches of the kernel's earlier code go, since its arguments may have changed."""
        for path in self._launch_paths():
            if read_json(path)["kernel"] != launch["kernel"]:
                path.unlink()
                path.with_suffix(".pt").unlink(missing_ok=True)
        if len(self._launch_paths()) >= MAX_LAUNCHES:
            raise Unreplayable(f"only its first {MAX_LAUNCHES} keys are recorded")
        path = self._launch_path(launch["shape"])
        path.parent.mkdir(exist_ok=True)
        torch.save(data, path.with_suffix(".pt"))
        _write(path, json.dumps(launch))

    def describe(self, origin: Origin, space: Space) -> None:
        shapes = sorted((each["shape"] for each in self.launches()), key=lambda s: [*s.values()])
        manifest = {
            "name": origin.op,
            "description": f"{origin.attribute} of {origin.module}, captured",
            "runner": [sys.executable, "op.py"],
            # Compile workers see no GPU, without which many packages define other kernels.
            "compile_ahead": False,
            "start_ahead": True,
            "shape": {axis: {"values": sorted({s[axis] for s in shapes})} for axis in shapes[0]},
            "params": space.params,
            "listed_configs": space.listed,
            "listed_shapes": shapes,
        }
        script = SCRIPT.format(paths=_own_paths(), origin=origin)
        _write(self.path / "op.py", script)
        _write(self.path / "op.json", json.dumps(manifest, indent=1) + "\n")
