"""Runs the commands of docs/authors/tutorial.md as they are written."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from cuda_runner import BUILD, ROOT

PAGE = (ROOT / "docs/authors/tutorial.md").read_text()
GPU_STEP = "4. Tune it"


def blocks(language, without=None):
    sections = [s for s in PAGE.split("\n## ") if not (without and s.startswith(without))]
    return re.findall(rf"^```{language}\n(.*?)^```", "\n".join(sections), re.DOTALL | re.MULTILINE)


def run(script):
    """In a stand-in checkout whose build is the one under test. Returns the output."""
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        Path(folder, "build").symlink_to(BUILD)
        Path(folder, "client").symlink_to(ROOT / "client")
        log = Path(folder, "log")
        with log.open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-euc", script],
                cwd=folder,
                env=os.environ | {"TMPDIR": folder},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                shell.wait(300)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        assert shell.wait() == 0, log.read_text()
        return log.read_text()
