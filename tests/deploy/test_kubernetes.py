"""The manifests against Kubernetes' schemas, and their commands against the product. No cluster."""

import json
import re

import pytest
from harness import ROOT

FLEET = ROOT / "systemd/fleet"


def load(name):
    return pytest.importorskip("yaml").safe_load((FLEET / name).read_text())


@pytest.mark.parametrize("name", ["daemonset.yaml", "indexed-job.yaml"])
def test_a_manifest_is_valid_and_fits_the_image(box, name):
    validator = pytest.importorskip("kubernetes_validate")
    manifest = load(name)
    validator.validate(manifest, "1.34", strict=True)
    pod = manifest["spec"]["template"]["spec"]
    dockerfile = (FLEET / "Dockerfile").read_text()
    assert f"\nUSER {pod['securityContext']['runAsUser']}:" in dockerfile
    image = f"gputune:{box.run('gputuned', '--version').split()[1]}"
    assert set(re.findall(r"gputune:[\d.]+\d", dockerfile + json.dumps(pod))) == {image}


def test_the_pods_of_the_job_share_its_sweep(box, prefix):
    job = load("indexed-job.yaml")["spec"]
    (container,) = job["template"]["spec"]["containers"]
    script = container["command"][0].replace("/usr", str(prefix), 1)
    variables = {entry["name"]: entry["value"] for entry in container["env"]}
    sweep = [*container["args"], "--dry-run", "--json"]
    shards = [
        box.run(script, "pool", *sweep, JOB_COMPLETION_INDEX=str(index), **variables)
        for index in range(job["completions"])
    ]
    shapes = [shape for shard in shards for shape in json.loads(shard)["shapes"]]
    whole = json.loads(box.run("tunectl", "--local", "state", "tune", *sweep))["shapes"]
    assert sorted(shapes, key=lambda shape: shape["tokens"]) == whole


def test_the_script_refuses_what_it_cannot_do(box, prefix):
    script = prefix / "share/gputune/fleet/array-job.sh"
    task = {"JOB_COMPLETION_INDEX": "0", "GPUTUNE_SHARDS": "2"}
    for words, variables, cause in [
        (["pool"], task, "usage"),
        (["pool", "cpu_gemm"], {}, "no array task"),
        (["pool", "cpu_gemm"], task | {"GPUTUNE_SHARDS": "two"}, "number of shards"),
        (["/proc/pool", "cpu_gemm"], task, "cannot write"),
        (["pool", "cpu_gem"], task, "did you mean"),
    ]:
        done = box.attempt(script, *words, **variables)
        assert done.returncode == 2 and cause in done.stderr
