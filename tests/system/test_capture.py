"""How `tunectl capture` runs its command. test_autotune.py has what it records."""

import json
import signal
import sys

from tunectl_harness import Tunectl


def test_capture_names_what_went_wrong(node):
    ctl = Tunectl(node)
    assert "missing COMMAND" in ctl.error("capture", "ops")
    assert "cannot run ./absent" in ctl.error("capture", "ops", "--", "./absent")
    assert "Not a directory" in ctl.error("capture", "/dev/null/ops", "--", "true")
    assert "launched no @triton" in ctl.run("capture", "ops", "--", "true", status=1).stderr
    failed = ctl.run("capture", "ops", "--", "sh", "-c", "exit 7", status=1)
    assert "ended with status 7" in failed.stderr


def test_the_command_keeps_its_sitecustomize_and_imports_nothing_more(node):
    (node.folder / "sitecustomize.py").write_text("MARK = 'theirs'")
    ctl = Tunectl(node)
    ctl.env |= {"PYTHONPATH": str(node.folder), "TMPDIR": str(node.folder)}
    code = "import sys, sitecustomize as s; print(s.MARK, {'triton', 'gputune'} & {*sys.modules})"
    done = ctl.run("capture", "ops", "--", sys.executable, "-c", code, status=1)
    assert done.stdout == "theirs set()\n"
    assert not list(node.folder.glob("gputune-capture-*"))


def test_stopping_a_server_ends_the_capture_well(node):
    entry = json.dumps({"kernel": "m.k", "op": "k_0", "shape": {"n": 1}})
    server = f"echo '{entry}' >$GPUTUNE_CAPTURE_REPORT; echo ready; exec sleep 600"
    with Tunectl(node).spawn("capture", "ops", "--", "sh", "-c", server) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert "Captured 1 kernel." in process.communicate(timeout=60)[0]
    assert process.returncode == 0
