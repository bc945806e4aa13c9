"""What the tests of libgputune, its examples and the Python package share."""

import subprocess

import pytest
from harness import BUILD, PATIENCE_S

LIBRARY = BUILD / "lib/libgputune.so"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def needed_libraries():
    lines = run("readelf", "--dynamic", LIBRARY, check=True).stdout.splitlines()
    return [line.split("[")[1].rstrip("]") for line in lines if "(NEEDED)" in line]


def skip_if_sanitized():
    if any("san.so" in name for name in needed_libraries()):
        pytest.skip("a sanitized library needs its sanitizer's runtime")
