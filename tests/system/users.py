"""Clients of other users. Only root can be them, so these tests skip for anybody else."""

import contextlib
import os
import shutil
import subprocess

import pytest
from harness import BUILD, PATIENCE_S, Client

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can take other uids")


class User:
    """The kernel notes a client's effective ids as it connects, and the daemon sees only those."""

    def __init__(self, node, uid, gid=None, groups=()):
        self.node = node
        self.uid = uid
        self.gid = uid if gid is None else gid
        self.groups = list(groups)
        node.folder.chmod(0o755)

    @contextlib.contextmanager
    def _acting(self):
        gid, groups = os.getegid(), os.getgroups()
        try:
            os.setgroups(self.groups)
            os.setegid(self.gid)
            os.seteuid(self.uid)
            yield
        finally:
            os.seteuid(0)
            os.setegid(gid)
            os.setgroups(groups)

    def connect(self):
        with self._acting():
            return Client(self.node.socket)

    def call(self, method, **params):
        with self.connect() as client:
            return client.call(method, **params)

    def submit(self, tokens, **options):
        return self.call("tune", op="toy", shapes={"tokens": tokens}, **options)["job"]

    def tunectl(self, *words):
        """Runs a copy, as the build folder may be closed to this user."""
        program = shutil.copy(BUILD / "bin/tunectl", self.node.folder)
        return subprocess.run(
            [program, "--socket", self.node.socket, *words],
            user=self.uid,
            group=self.gid,
            extra_groups=self.groups,
            cwd=self.node.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
