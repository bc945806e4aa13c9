"""A T1 file's KernelSpecification."""

import os
import re
from pathlib import Path
from typing import Any

from gputune.t1.expressions import Translator
from gputune.t1.interpreter import UnconvertibleError
from gputune.t1.report import Conversion, as_list, member

MAX_ARGUMENTS = 64
DTYPES = {"half": "fp16", "float": "fp32", "double": "fp64", "bool": "uint8"}
DTYPES |= {"int": "int32", "uint": "uint32"}
DTYPES |= {f"{u}int{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
USED = {"Language", "CompilerOptions", "BenchmarkName", "KernelName", "KernelFile", "Arguments"}
USED |= {"GlobalSizeType", "LocalSize", "GlobalSize", "ProblemSize", "SharedMemory"}
USED |= {"GridDivX", "GridDivY", "GridDivZ", "ReferenceArguments"}


def _grid_texts(result: Conversion, spec: dict[str, Any], block: list[Any]) -> list[Any]:
    """Kernel Tuner divides ProblemSize, whatever GlobalSize says. KTT has only the latter."""
    divisors = [spec.get(f"GridDiv{axis}") for axis in "XYZ"]
    if spec.get("ProblemSize") and (divisors != [None] * 3 or not spec.get("GlobalSize")):
        if spec.get("GlobalSize"):
            result.notes.append("the grid is ProblemSize over GridDiv; GlobalSize is ignored")
        factors = [as_list(d) if d else [b] for d, b in zip(divisors, block, strict=True)]
        return [
            f"ceil(({size}) / ({' * '.join(f'({factor})' for factor in listed)}))"
            for size, listed in zip(as_list(spec["ProblemSize"]), factors, strict=False)
        ]
    sizes = [member(spec, "GlobalSize", dict).get(axis) or 1 for axis in "XYZ"]
    if member(spec, "GlobalSizeType", str, "CUDA").lower() != "opencl":
        return sizes
    return [f"ceil(({size}) / ({threads}))" for size, threads in zip(sizes, block, strict=True)]


def _dimensions(
    result: Conversion, name: str, texts: list[Any], translator: Translator
) -> list[Any]:
    sizes = []
    for axis, text in zip("XYZ", texts, strict=False):
        with result.part(f"{name}.{axis}", text):
            sizes.append(translator.integer(text))
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return sizes


def _buffer(
    result: Conversion, spec: dict[str, Any], lanes: int, translator: Translator
) -> dict[str, Any]:
    least, size = translator.span(spec.get("Size"))
    if least != size:
        result.notes.append(f"{spec['Name']}: its Size varies with the config; it gets the largest")
    access = member(spec, "AccessType", str, "ReadWrite").lower()
    if access not in ("readonly", "writeonly", "readwrite"):
        raise UnconvertibleError("AccessType should be ReadOnly, WriteOnly or ReadWrite")
    converted: dict[str, Any] = {"size": int(size) * lanes}
    if access == "writeonly" and not spec.get("FillType"):
        return converted | {"role": "out"}
    # T1 fills outputs too, and a kernel may count on that for the elements that it leaves alone.
    read_only = access == "readonly" and not spec.get("Output")
    converted |= {"role": "in" if read_only else "in-out"}
    if read_only and member(spec, "MemType", str, "").lower() == "constant":
        converted["symbol"] = spec["Name"]
    return converted


def _argument(result: Conversion, spec: Any, index: int, translator: Translator) -> dict[str, Any]:
    type_name = member(spec, "Type", str)
    spec = spec | {"Name": member(spec, "Name", str, f"argument_{index}")}
    vector = re.fullmatch(r"(half|float|double)(2|4|8|16)", type_name)
    dtype = DTYPES.get(vector[1] if vector else type_name.lower())
    memory = member(spec, "MemoryType", str, "Vector" if "Size" in spec else "Scalar")
    if not dtype or (vector and memory.lower() == "scalar"):
        raise UnconvertibleError(f"Type {type_name} is not supported")
    converted = {"name": re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", spec["Name"])[:39], "dtype": dtype}
    if memory.lower() == "vector":
        return converted | _buffer(result, spec, int(vector[2]) if vector else 1, translator)
    if memory.lower() != "scalar":
        raise UnconvertibleError(f"MemoryType {memory} is not supported")
    convert = translator.integer if "int" in dtype else translator.fixed
    return converted | {"value": convert(spec.get("FillValue"))}


def _arguments(result: Conversion, spec: dict[str, Any], translator: Translator) -> list[Any]:
    listed = member(spec, "Arguments", list)
    if len(listed) > MAX_ARGUMENTS:
        raise UnconvertibleError(f"at most {MAX_ARGUMENTS} Arguments are accepted")
    arguments = []
    for index, argument in enumerate(listed):
        with result.part(
            f"Arguments[{index}]", isinstance(argument, dict) and argument.get("Name")
        ):
            arguments.append(_argument(result, argument, index, translator))
    if len(arguments) == len(listed) and all(a.get("role", "in") == "in" for a in arguments):
        raise UnconvertibleError("no argument is written, so no config could be checked")
    return arguments


def _build(result: Conversion, spec: dict[str, Any], home: Path, folder: Path) -> dict[str, Any]:
    def moved(name: str) -> str:
        return os.path.relpath((home / name.replace("\\", "/")).resolve(), folder.resolve())

    source = member(spec, "KernelFile", str).replace("\\", "/")
    # Kernel Tuner looks there too.
    if not os.path.isfile(home / source) and os.path.isfile(home / ".." / source):
        source = f"../{source}"
    build: dict[str, Any] = {"source": moved(source), "entry": member(spec, "KernelName", str)}
    if not (folder.resolve() / build["source"]).resolve().is_file():
        result.notes.append(f"KernelFile {source} is not there; put it beside the T1 file")
    words = iter(" ".join(map(str, member(spec, "CompilerOptions", list, []))).split())
    for word in words:
        if word.startswith("-I"):
            build.setdefault("include", []).append(moved(word[2:] or next(words, ".")))
        elif word.startswith(("-arch", "--gpu-architecture")):
            result.notes.append(f"CompilerOptions: ignored {word}; the GPU's architecture is used")
            if "=" not in word:
                next(words, None)
        else:
            build.setdefault("flags", []).append(word)
    return build


def _kernel_tuner_macros(block: list[Any], translator: Translator) -> list[str]:
    """Its kernels test for `kernel_tuner`, and without it define the parameters themselves."""
    sizes = zip(("block_size_x", "block_size_y", "block_size_z"), [*block, 1, 1, 1], strict=False)
    plain = [(name, size) for name, size in sizes if re.fullmatch(r"\w+", str(size))]
    return ["-Dkernel_tuner=1"] + [
        f"-D{n}={size}" for n, size in plain if not translator.is_param(n)
    ]


def convert_kernel(
    result: Conversion, spec: dict[str, Any], translator: Translator, home: Path, folder: Path
) -> dict[str, Any]:
    """Goes on after a problem, so as to name them all."""
    if not spec:
        raise UnconvertibleError("it is missing")
    with result.part("Language", spec.get("Language")):
        if member(spec, "Language", str, "CUDA").upper() != "CUDA":
            raise UnconvertibleError("the built-in runner compiles only CUDA")
    block = [member(spec, "LocalSize", dict).get(axis) or 1 for axis in "XYZ"]
    kernel = _build(result, spec, home, folder)
    kernel["grid"] = _dimensions(result, "grid", _grid_texts(result, spec, block), translator)
    kernel["block"] = _dimensions(result, "LocalSize", block, translator)
    if "ProblemSize" in spec:
        kernel.setdefault("flags", []).extend(_kernel_tuner_macros(kernel["block"], translator))
    if shared := spec.get("SharedMemory"):
        with result.part("SharedMemory", shared):
            kernel["shared_bytes"] = translator.integer(shared)
    result.note_unused("KernelSpecification", spec, USED)
    return {"kernel": kernel, "arguments": _arguments(result, spec, translator)}
