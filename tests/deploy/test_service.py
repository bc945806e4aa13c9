"""The systemd units and the .deb. No systemd runs here: its tools read the units."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT, eventually
from sandbox import need, needs_root

UNITS = ("gputuned.service", "gputuned.socket")
SHAPE = ("cpu_gemm", "m=16", "n=64", "k=64")


def settings(text):
    return dict(re.findall(r"^(\w+)=(.*)", text, re.M))


def test_the_installed_units_verify(box, prefix):
    need("systemd-analyze")
    paths = [prefix / "lib/systemd/system" / unit for unit in UNITS]
    done = box.attempt("systemd-analyze", "verify", "--man=no", *paths)
    assert (done.returncode, re.findall(".*gputuned.*", done.stderr)) == (0, [])
    assert settings(paths[0].read_text())["ExecStart"].startswith(f"{prefix}/bin/gputuned ")
    # Its scale runs from 0, the tightest, to 100.
    box.run("systemd-analyze", "security", "--offline=yes", "--threshold=40", paths[0])


def test_the_sandbox_leaves_the_gpus_and_the_snapshot_alone():
    service = settings((ROOT / "systemd/gputuned.service").read_text())
    assert not {"PrivateDevices", "DevicePolicy", "DeviceAllow", "ProtectClock"} & set(service)
    assert service["RuntimeDirectoryPreserve"] == "yes"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    need("cpack", "dpkg", "dpkg-shlibdeps", "file")
    folder = tmp_path_factory.mktemp("package")
    subprocess.check_output(["cpack", "-B", folder], cwd=BUILD, umask=0o077)
    (path,) = folder.glob("gputune_*.deb")
    return path


def test_the_builders_umask_does_not_reach_the_package(package):
    lines = subprocess.check_output(["dpkg", "--contents", package], text=True).splitlines()
    kinds = {" ".join(line.split()[:2]) for line in lines if not line.startswith("l")}
    assert kinds == {f"{mode} root/root" for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--")}


@needs_root
def test_the_package_installs_is_activated_tunes_upgrades_and_goes(bare, package):
    need("systemd-socket-activate", "systemd-sysusers", "systemd-analyze", "setpriv")
    shutil.copy(package, bare.folder / "gputune.deb")
    bare.make_system_writable()
    bare.run("dpkg", "--install", "gputune.deb")
    assert "libuv1" in bare.run("dpkg-query", "--show", "--showformat=${Depends}", "gputune")
    assert bare.run("systemctl", "is-enabled", *UNITS).split() == ["enabled"] * 2
    bare.run("systemd-analyze", "verify", "--man=no", *UNITS)
    assert "libgputune.so.0" in bare.run("ldconfig", "--print-cache")

    # What systemd would do with the units, but for the sandbox.
    unit = settings(bare.run("cat", *(f"/usr/lib/systemd/system/{name}" for name in UNITS)))
    user, socket, state = unit["User"], unit["ListenStream"], f"/var/lib/{unit['StateDirectory']}"
    bare.run("install", "--directory", "--owner", user, state)
    log = bare.start(
        *("systemd-socket-activate", "--listen", socket, "--setenv=CUDA_VISIBLE_DEVICES"),
        *("setpriv", "--reuid", user, "--regid", user, "--init-groups", "--no-new-privs"),
        *shlex.split(unit["ExecStart"].replace("$GPUTUNED_OPTIONS", "")),
    )
    eventually(lambda: "Listening on" in log.read_text())
    bare.run("chmod", unit["SocketMode"], socket)

    nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "tunectl", "--json")
    bare.run(*nobody, "tune", *SHAPE, "--trials", "4", "--wait")
    assert json.loads(bare.run(*nobody, "get", *SHAPE))["match"] == "exact"
    checks = {c["check"]: c for c in json.loads(bare.run(*nobody, "doctor"))["checks"]}
    assert checks["lookups"]["status"] == "ok" and f" {user}," in checks["permissions"]["message"]
    bare.run("chmod", "600", socket)
    assert "may not connect" in bare.run(*nobody, "doctor", status=4)

    bare.run("systemctl", "disable", *UNITS)
    bare.run("dpkg", "--install", "gputune.deb")
    assert bare.attempt("systemctl", "is-enabled", *UNITS).stdout.split() == ["disabled"] * 2
    bare.run("dpkg", "--purge", "gputune")
    bare.run("test", "!", "-e", "/usr/share/gputune", "-a", "-s", f"{state}/gputune.db")
