"""Each release's own file-name and loader functions find and read what `tunectl export` writes."""

import shlex
import subprocess

import pytest
from harness import BUILD, Gpu
from triton_runner import FORMATS, RELEASES, engine_of, environment, tile

triton = pytest.importorskip("triton")
pytest.importorskip("torch")

from gputune_triton.device import Device  # noqa: E402
from gputune_triton.engines import ENGINES  # noqa: E402
from gputune_triton.moe.release import Release  # noqa: E402
from gputune_triton.moe.shape import Shape  # noqa: E402

MODEL = dict(experts=8, topk=2, hidden=4096, intermediate=1792)
WINNER = tile(32, 64, 64, group=8, stages=5)  # in no shipped table


def stand_in_python(op):
    """An interpreter whose runner times nothing, so that there are winners without a GPU."""
    script, folder, command = op.folder / "python", op.folder, op.manifest["runner"]
    script.write_text(
        f'#!/bin/sh\n[ "$1" = -S ] && exit\ncd {folder} && exec {shlex.join(command)}\n'
    )
    script.chmod(0o755)
    return script


@pytest.mark.parametrize("target", ["NVIDIA H100 80GB HBM3", "NVIDIA H200"])
@pytest.mark.parametrize("source", RELEASES)
def test_the_engine_reads_exported_winners(node, toy, tmp_path, source, target):
    engine = ENGINES[engine_of(source)]
    toolchain = f"{engine.title} 1.2.3, Triton {triton.__version__}, CUDA 13.0"
    toy.script(target=target, toolchain=toolchain, default=WINNER, best=WINNER)
    node.env |= environment(source, stand_in_python(toy))
    node.set_gpus(Gpu("GPU-0", target))
    node.start()
    formats = [FORMATS[name] for name in ("bf16", "fp8", "fp8_blocks")]
    for axes in formats:
        assert node.tune(f"{engine.name}_moe", MODEL | axes, trials=1)["state"] == "done"
    export = ["export", "--format", engine.name, tmp_path]
    subprocess.run(
        [BUILD / "bin/tunectl", "--socket", node.socket, *export], check=True, timeout=60
    )

    release = Release(engine, engine.package_under(source), Device(90, target))
    for axes in formats:
        for tokens in (1, 100, 9000):
            shape = Shape(tokens, **MODEL, **axes)
            assert release.config_with_tables(shape, tmp_path) == WINNER
            assert release.config_with_tables(shape, None) != WINNER
