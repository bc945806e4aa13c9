"""Where the compiled parts are: in the wheel, in a checkout's build folder, or under a prefix."""

import importlib.util
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def wheel_prefix() -> Path | None:
    # After `pip install -e .`, the package has a second folder for what was compiled.
    folders = (Path(folder, "native") for folder in sys.modules["gputune"].__path__)
    return next((folder for folder in folders if folder.is_dir()), None)


def _source_folders() -> Iterator[Path]:
    """client/python, if this runs from there or pip installed it from there."""
    yield PACKAGE.parent
    from urllib.parse import unquote, urlsplit

    for record in PACKAGE.parent.glob("gputune-*.dist-info/direct_url.json"):
        origin = urlsplit(json.loads(record.read_text())["url"])
        if origin.scheme == "file":
            yield Path(unquote(origin.path))


def prefixes() -> Iterator[Path]:
    """Folders that may hold bin/ and lib/, the likeliest to match this package first."""
    if prefix := wheel_prefix():
        yield prefix
    for source in _source_folders():
        if source.parts[-2:] == ("client", "python"):
            yield source.parents[1] / "build"
    if tunectl := shutil.which("tunectl"):
        yield Path(tunectl).resolve().parent.parent


def pip_nvrtc() -> list[Path]:
    """For the wheel, the files of NVRTC and its builtins in NVIDIA's pip packages."""
    nvidia = importlib.util.find_spec("nvidia") if wheel_prefix() else None
    folders = nvidia and nvidia.submodule_search_locations or []
    patterns = ("*/lib/libnvrtc.so.*", "*/lib/libnvrtc-builtins.so.*")
    return [file for folder in folders for name in patterns for file in Path(folder).glob(name)]
