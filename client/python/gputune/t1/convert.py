"""A whole T1 file, and its ConfigurationSpace."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from gputune._json_file import read_json
from gputune.errors import InvalidError
from gputune.t1.data import Data, convert_data
from gputune.t1.expressions import Translator, stored
from gputune.t1.interpreter import MAX_ITEMS, UnconvertibleError, evaluate, parse
from gputune.t1.kernel import convert_kernel
from gputune.t1.report import Conversion, as_list, member

__all__ = ["Conversion", "convert"]

MAX_PARAMS = 32
MAX_CONDITIONS = 256
MAX_NAME = 39


def _values(spec: dict[str, Any]) -> list[Any]:
    given = spec.get("Values")
    values = (
        given if isinstance(given, list) else evaluate(parse(given), {"true": True, "false": False})
    )
    if not isinstance(values, list | tuple | range) or not 1 <= len(values) <= MAX_ITEMS:
        raise UnconvertibleError(f"Values should give a list of 1 to {MAX_ITEMS} values")
    kinds = {type(value) for value in values}
    if kinds == {int, float} or kinds == {int, bool}:
        values = [float(v) if float in kinds else int(v) for v in values]
    elif len(kinds) > 1 or not kinds <= {int, float, bool, str}:
        raise UnconvertibleError("Values should be all numbers, all booleans or all strings")
    for value in values:
        if isinstance(value, str) and not re.fullmatch(r"[ -&(-~]{0,35}", value):
            raise UnconvertibleError("a string has at most 35 plain characters, and no quote")
        if isinstance(value, int) and abs(value) >= 2**63:
            raise UnconvertibleError(f"{value} does not fit in 64 bits")
    return list(dict.fromkeys(values))


def _param(result: Conversion, spec: Any, params: dict[str, list[Any]]) -> None:
    name = member(spec, "Name", str)
    if not (name.isascii() and name.isidentifier() and len(name) <= MAX_NAME):
        raise UnconvertibleError(f"a name has up to {MAX_NAME} letters, digits and '_'")
    if name.lower() in map(str.lower, params):
        raise UnconvertibleError("another parameter has this name, but for letter case")
    if len(params) == MAX_PARAMS:
        raise UnconvertibleError(f"an op has at most {MAX_PARAMS} parameters")
    values = params[name] = _values(spec)
    converted = result.manifest["params"][name] = {"values": [stored(value) for value in values]}
    default = spec.get("Default")
    default = default[0] if isinstance(default, list) and len(default) == 1 else default
    matches = [v for v in values if v == default or str(v) == default]
    if matches:
        converted["default"] = stored(matches[0])
    elif default is not None:
        result.notes.append(f"{name}: its Default, {default!r}, is not among its Values; ignored")


def _space(result: Conversion, space: dict[str, Any], constants: dict[str, Any]) -> Translator:
    params: dict[str, list[Any]] = {}
    for index, spec in enumerate(member(space, "TuningParameters", list)):
        with result.part(f"TuningParameters[{index}]", isinstance(spec, dict) and spec.get("Name")):
            _param(result, spec, params)
    translator = Translator(params, constants)
    conditions = member(space, "Conditions", list, [])
    if len(conditions) > MAX_CONDITIONS:
        raise UnconvertibleError(f"at most {MAX_CONDITIONS} Conditions are accepted")
    for index, condition in enumerate(conditions):
        text = condition.get("Expression") if isinstance(condition, dict) else condition
        with result.part(f"Conditions[{index}]", text):
            result.manifest["constraints"].append(translator.condition(text))
    result.note_unused("ConfigurationSpace", space, {"TuningParameters", "Conditions"})
    return translator


def _problem_size(kernel: dict[str, Any]) -> list[Any]:
    sizes = as_list(kernel.get("ProblemSize"))
    return [int(s) if re.fullmatch(r" *[0-9]{1,18} *", str(s)) else s for s in sizes]


def _name(document: dict[str, Any], path: Path) -> str:
    given = member(member(document, "General", dict, {}), "BenchmarkName", str, "")
    plain = (
        unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        for text in (given, path.stem)
    )
    name = re.sub(r"\W", "_", next((text for text in plain if re.search(r"\w", text)), "kernel"))
    return (f"_{name}" if name[0].isdigit() else name)[:MAX_NAME]


def convert(
    path: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None
) -> Conversion:
    """Paths in the manifest are relative to `folder`, or else to the T1 file's own. Raises
    InvalidError if the file is not T1 at all."""
    path = Path(path)
    document = read_json(path)
    result = Conversion()
    try:
        space = member(document, "ConfigurationSpace", dict)
        kernel = member(document, "KernelSpecification", dict, {})
        result.manifest = {"name": _name(document, path), "runner": ["./run"], "shape": {}}
        result.manifest |= {"params": {}, "constraints": []}
        translator = _space(result, space, {"ProblemSize": _problem_size(kernel)})
    except UnconvertibleError as error:
        raise InvalidError(f"{path}: not a T1 file: {error}") from error
    before = len(result.problems)
    with result.part("KernelSpecification"):
        launch = convert_kernel(
            result, kernel, translator, path.parent, Path(folder or path.parent)
        )
        if len(result.problems) == before:
            result.manifest |= {"runner": "cuda", **launch, "reference": "default"}
            convert_data(result, kernel, launch["arguments"], Data(result, translator, path.parent))
    if result.manifest["runner"] != "cuda":
        result.notes.append("only the space was converted: supply the runner ./run, or a kernel")
    result.note_unused(
        "the file", document, {"General", "ConfigurationSpace", "KernelSpecification"}
    )
    result.notes += [
        f"{text!r} has too many combinations to compare; its arithmetic is taken as exact"
        for text in translator.unverified
    ]
    return result
