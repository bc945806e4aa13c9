"""What a T1 file's buffers hold before a launch, and should hold after it. Generated and raw data
become .npy files."""

import array
import struct
import sys
from pathlib import Path
from typing import Any

from gputune.t1.expressions import Translator
from gputune.t1.interpreter import UnconvertibleError, evaluate_each, parse
from gputune.t1.report import Conversion, member

MAX_RAW_BYTES = 1 << 30
RELATIVE_FLOOR = 1e-4  # KTT lets smaller differences pass, whatever their ratio
ORDER = "<" if sys.byteorder == "little" else ">"


def _npy(descr: str, count: int, data: bytes) -> bytes:
    header = repr({"descr": descr, "fortran_order": False, "shape": (count,)}).encode()
    header += b" " * (-(len(header) + 11) % 64) + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data


def _generated(text: object, buffer: dict[str, Any]) -> bytes:
    is_float = buffer["dtype"].startswith("fp")
    values = evaluate_each(parse(text), "i", buffer["size"])
    try:
        data = array.array("d", values) if is_float else array.array("q", map(int, values))
    except (TypeError, ValueError, ArithmeticError) as error:
        raise UnconvertibleError(f"DataSource gives no {buffer['dtype']}: {error}") from error
    return _npy(f"{ORDER}{'f' if is_float else 'i'}8", len(data), data.tobytes())


def _raw(path: Path, buffer: dict[str, Any]) -> bytes:
    dtype = buffer["dtype"]
    width = int(dtype.lstrip("fpuint")) // 8
    wanted = width * buffer["size"]
    if not path.is_file():
        raise UnconvertibleError(f"DataSource {path} is not there")
    if (size := path.stat().st_size) != wanted or size > MAX_RAW_BYTES:
        raise UnconvertibleError(f"{path} has {size} bytes; expected {wanted}, and at most 1 GiB")
    return _npy(f"<{dtype[0]}{width}", buffer["size"], path.read_bytes())


class Data:
    def __init__(self, result: Conversion, translator: Translator, home: Path) -> None:
        self._result = result
        self._translator = translator
        self._home = home

    def _save(self, name: str, spec: dict[str, Any], buffer: dict[str, Any]) -> str:
        kind = member(spec, "FillType", str, "Constant")
        if kind.lower() == "constant":
            self._result.files[name] = _generated(spec.get("FillValue") or 0, buffer)
        elif kind.lower() == "generator":
            self._result.files[name] = _generated(member(spec, "DataSource", str), buffer)
        elif kind.lower() == "binaryraw":
            source = member(spec, "DataSource", str).replace("\\", "/")
            self._result.files[name] = _raw(self._home / source, buffer)
        else:
            raise UnconvertibleError(f"FillType {kind} is not supported")
        return name

    def fill(self, spec: dict[str, Any], buffer: dict[str, Any], file: str, ktt: bool) -> None:
        """After a problem, the manifest names the file for its user to supply."""
        buffer["fill"] = file
        kind = member(spec, "FillType", str, "Constant").lower()
        if kind == "constant":
            buffer["fill"] = self._translator.fixed(spec.get("FillValue") or 0)
        elif kind == "random":
            # KTT draws from 0 up to FillValue. Kernel Tuner ignores it, and draws around 0.
            most = self._translator.fixed(spec.get("FillValue") or 0) if ktt else 0
            buffer["fill"] = {"random": [0, most]} if most > 0 else "random"
        else:
            self._save(file, spec, buffer)

    def expect(self, spec: dict[str, Any], buffer: dict[str, Any], file: str) -> None:
        method = member(spec, "ValidationMethod", str, "SideBySideComparison")
        threshold = self._translator.fixed(spec.get("ValidationThreshold") or 0)
        buffer["expected"] = self._save(file, spec, buffer)
        if threshold <= 0:
            return
        if "relative" in method.lower():
            buffer |= {"rtol": threshold, "atol": RELATIVE_FLOOR}
        else:
            buffer |= {"rtol": 0, "atol": threshold}
        if method.lower() == "absolutedifference":
            self._result.notes.append(f"{method}: the threshold bounds each element, not their sum")


def convert_data(
    result: Conversion, spec: dict[str, Any], arguments: list[Any], data: Data
) -> None:
    """Completes `arguments`, which are those of `spec` in order."""
    outputs = {}
    names = [argument["name"].lower() for argument in arguments]
    for index, (given, buffer) in enumerate(zip(spec["Arguments"], arguments, strict=True)):
        stem = buffer["name"] + (f"_{index}" if names.count(names[index]) > 1 else "")
        if buffer.get("role") in ("out", "in-out"):
            outputs[given.get("Name")] = buffer, f"{stem}.expected.npy"
        if buffer.get("role") in ("in", "in-out"):
            advice = f"; save its data as {stem}.npy"
            with result.part(f"Arguments[{index}]", given.get("Name"), advice):
                data.fill(given, buffer, f"{stem}.npy", ktt="ProblemSize" not in spec)
    random = any(str(given.get("FillType")).lower() == "random" for given in spec["Arguments"])
    for index, given in enumerate(member(spec, "ReferenceArguments", list, [])):
        with result.part(f"ReferenceArguments[{index}]", None, "; the default config stands in"):
            if (target := member(given, "TargetName", str)) not in outputs:
                raise UnconvertibleError(f"TargetName {target!r} is none of {list(outputs)}")
            if random:
                raise UnconvertibleError("it was made from another tuner's random inputs")
            data.expect(given, *outputs[target])
