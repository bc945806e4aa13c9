"""A PEP 517 backend that needs only the standard library.

GPU nodes are often offline, and many have a setuptools that cannot build wheels by itself.
The wheel holds every package beside pyproject.toml.
"""

import base64
import hashlib
import tarfile
import tomllib
import zipfile
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STEM = f"{PROJECT['name']}-{PROJECT['version']}"
TAG = "py3-none-any"


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _metadata() -> bytes:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
    ]
    for extra, needs in PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {need}; extra == "{extra}"' for need in needs]
    return _lines(lines)


def _files_in(folders: Iterable[Path]) -> dict[str, bytes]:
    return {
        str(path.relative_to(ROOT)): path.read_bytes()
        for folder in folders
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    }


def _packages() -> list[Path]:
    return sorted(path.parent for path in ROOT.glob("*/__init__.py"))


def _record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}"


def _write_wheel(folder: str, files: dict[str, bytes]) -> str:
    info = f"{STEM}.dist-info"
    files[f"{info}/METADATA"] = _metadata()
    files[f"{info}/WHEEL"] = _lines(
        ["Wheel-Version: 1.0", "Generator: gputune", "Root-Is-Purelib: true", f"Tag: {TAG}"]
    )
    records = [_record(name, data) for name, data in files.items()]
    files[f"{info}/RECORD"] = _lines([*records, f"{info}/RECORD,,"])
    wheel = Path(folder, f"{STEM}-{TAG}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return _write_wheel(wheel_directory, _files_in(_packages()))


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return _write_wheel(wheel_directory, {f"{PROJECT['name']}.pth": _lines([str(ROOT)])})


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    files = _files_in([*_packages(), ROOT / "packaging"])
    files |= {"pyproject.toml": (ROOT / "pyproject.toml").read_bytes(), "PKG-INFO": _metadata()}
    sdist = Path(sdist_directory, f"{STEM}.tar.gz")
    with tarfile.open(sdist, "w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"{STEM}/{name}")
            entry.size = len(data)
            archive.addfile(entry, BytesIO(data))
    return sdist.name
