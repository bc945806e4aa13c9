"""python -m gputune.t1 FILE [DIR]"""

import argparse
import json
import sys
from pathlib import Path

from gputune.errors import InvalidError
from gputune.t1 import convert

COMPLETE, PARTIAL, BAD_INPUT = range(3)


def _say(text: str) -> None:
    print("".join(c if c.isprintable() else "?" for c in text), file=sys.stderr)


def _manifest_text(manifest: dict[str, object]) -> str:
    """One line for each parameter, constraint and argument."""

    def block(value: object) -> str:
        if isinstance(value, dict) and value:
            rows = [f"{json.dumps(key)}: {json.dumps(item)}" for key, item in value.items()]
            return "{\n    " + ",\n    ".join(rows) + "\n  }"
        if isinstance(value, list) and len(value) > 1:
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{k}": {block(v)}' for k, v in manifest.items()) + "\n}\n"


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces nothing, and leaves nothing behind if it fails."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    try:
        for name, data in files.items():
            with (folder / name).open("xb") as file:
                written.append(folder / name)
                file.write(data)
    except OSError:
        for path in written:
            path.unlink()
        raise


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m gputune.t1",
        description="Convert a T1 file into a manifest. Exits with 1 if a part was left out.",
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("dir", type=Path, nargs="?", help="write DIR/op.json, not standard output")
    arguments = parser.parse_args()
    try:
        conversion = convert(arguments.file, arguments.dir)
        text = _manifest_text(conversion.manifest)
        if arguments.dir:
            _write(arguments.dir, {"op.json": text.encode(), **conversion.files})
        else:
            print(text, end="")
            conversion.notes += [f"give a folder to get {name}" for name in conversion.files]
    except (InvalidError, OSError) as error:
        _say(str(error))
        return BAD_INPUT
    for note in conversion.notes:
        _say(f"note: {note}")
    for problem in conversion.problems:
        _say(f"not converted: {problem}")
    return PARTIAL if conversion.problems else COMPLETE


if __name__ == "__main__":
    sys.exit(main())
