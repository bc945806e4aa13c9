"""The plug-in under SGLang's own layer code. Its sources are enough: see engines/absent.py."""

import importlib.util

import pytest
from engine_processes import environment, run

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("sglang"), reason="no SGLang")


def test_sglangs_layers_call_our_kernel_and_get_the_right_output(tmp_path):
    result = run("sglang_layers.py", env=environment(tmp_path, GPUTUNE_WAIT="0"))
    print(result["cases"])
    for name, case in result["cases"].items():
        assert case["error"] < case["tolerance"], name
        assert set(case["kernels"]) == {"gputune"}, name
