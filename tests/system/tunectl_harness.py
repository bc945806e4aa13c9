"""Runs the real tunectl, with pipes or on a pseudo-terminal."""

import contextlib
import json
import os
import pty
import select
import subprocess
import termios
import time

from harness import BUILD, PATIENCE_S


class Tunectl:
    def __init__(self, node, *flags):
        self.program = BUILD / "bin/tunectl"
        self.flags = flags
        self.cwd = node.folder
        unset = ("COLUMNS", "NO_COLOR")
        self.env = {name: value for name, value in node.env.items() if name not in unset}
        self.env |= {"TERM": "xterm", "GPUTUNE_SOCKET": str(node.socket)}

    @contextlib.contextmanager
    def spawn(self, *words, **streams):
        """In a process group of its own, as a shell would start it."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        with subprocess.Popen(
            [self.program, *self.flags, *words],
            cwd=self.cwd,
            env=self.env,
            encoding="utf-8",
            start_new_session=True,
            stdin=subprocess.PIPE,
            **streams,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *words, status=0, input=""):
        with self.spawn(*words) as process:
            stdout, stderr = process.communicate(input, timeout=5 * PATIENCE_S)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(words, status, stdout, stderr)

    def text(self, *words, **options):
        return self.run(*words, **options).stdout

    def json(self, *words, **options):
        return json.loads(self.text("--json", *words, **options))

    def error(self, *words, status=2):
        """The one line that a refused command prints."""
        done = self.run("--json", *words, status=status)
        assert done.stdout == ""
        (line,) = done.stderr.splitlines()
        return line

    @contextlib.contextmanager
    def on_terminal(self, *words, columns=100):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        with (
            open(ours, "rb", buffering=0),
            self.spawn(*words, stdout=theirs, stderr=theirs) as process,
        ):
            os.close(theirs)
            yield Terminal(ours, process)


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor = descriptor
        self.process = process
        self.shown = b""

    def read(self, until=None):
        """All output so far, once it holds `until` or else has ended."""
        deadline = time.monotonic() + PATIENCE_S
        while not (until and until.encode() in self.shown):
            assert time.monotonic() < deadline, self.shown
            assert select.select([self.descriptor], [], [], PATIENCE_S)[0], self.shown
            try:
                self.shown += os.read(self.descriptor, 4096)
            except OSError:
                assert not until, self.shown
                break
        return self.shown.decode(errors="replace")
