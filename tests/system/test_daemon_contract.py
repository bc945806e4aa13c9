"""The schemas and the manual, held against the real daemon."""

import json
import re

import pytest
from harness import ROOT


def validate(protocol, definition, value):
    jsonschema = pytest.importorskip("jsonschema")
    definitions = json.loads((ROOT / f"schema/{protocol}.schema.json").read_text())["$defs"]
    schema = {"$ref": f"#/$defs/{definition}", "$defs": definitions}
    jsonschema.Draft202012Validator(schema).validate(value)


def test_every_method_keeps_to_the_socket_schema(daemon, toy):
    toy.script(faults=[{"do": "prepare", "shape": {"tokens": 64}, "fault": "memory"}])
    daemon.tune(shapes={"tokens": [16, 64]})
    key = {"op": "toy", "shape": {"tokens": 16}}
    calls = {
        "pause": {},
        "tune": {"op": "toy", "shapes": [{"tokens": [1, 2]}], "budget": 5, "trials": 9},
        "request": {"op": "toy", "shape": {}, "values": [4]},
        "import": {"source": "s", "rows": [key | {"target": "Toy", "config": {"a": 1, "b": 2}}]},
        "export": {"op": "toy"},
        "backup": {},
        "compare": {"result": {"setup": {"model": "m", "engine": "e", "target": "t"}, "loads": []}},
        "status": {},
        "ops": {},
        "doctor": {"op": "toy"},
        "jobs": {"limit": 5},
        "watch": {"job": 1},
        "cancel": {"job": 2},
        "resume": {},
        "get": key,
        "list": {"op": "toy", "target": "Toy"},
        "history": key | {"regime": "rested", "changes": True},
        "report": {"op": "toy", "shape": {"hidden": 64}},
        "metrics": {},
        "pin": key,
        "unpin": key,
        "rollback": key,
        "regime": {"op": "toy"},
        "recheck": {"op": "toy"},
        "challenge": {"op": "toy", "shapes": {"tokens": 16}, "config": {"a": 1, "b": 2}},
        "bench": {"op": "toy", "shapes": {"tokens": 16}, "tag": "nightly"},
    }
    with daemon.connect() as client:
        for method, params in calls.items():
            validate("socket", "request", {"jsonrpc": "2.0", "method": method})
            validate("socket", f"{method}_params", params)
            client.send(method, **params)
            response = client.receive()
            validate("socket", "response", response)
            assert response["result"]
            validate("socket", f"{method}_result", response["result"])
    validate("socket", "watch_result", daemon.wait(daemon.call("bench", op="toy")["job"]))
    validate("socket", "forget_result", daemon.call("forget", **key))


def test_requests_keep_to_the_runner_schema(node, toy):
    node.config["compile_workers"] = 1
    node.start().tune()
    last_of_each = {request["do"]: request for request in toy.requests()}
    assert set(last_of_each) == {"hello", "compile", "prepare", "check", "measure"}
    for request in last_of_each.values():
        validate("runner", "request", request)


def test_the_runner_in_the_manual_works(node):
    blocks = dict(
        re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/authors/runners.md").read_text(), re.S)
    )
    folder = node.ops_dir / "chunked_sum"
    folder.mkdir()
    (folder / "op.json").write_text(blocks["json"])
    (folder / "run.py").write_text(blocks["python"])
    (folder / "run.py").chmod(0o755)
    assert node.start().tune("chunked_sum", {"n": 10000})["state"] == "done"
    assert node.get("chunked_sum", n=10000)["time_us"] > 0


@pytest.mark.parametrize("protocol", ["socket", "runner"])
def test_the_schemas_are_valid(protocol):
    schema = json.loads((ROOT / f"schema/{protocol}.schema.json").read_text())
    pytest.importorskip("jsonschema").Draft202012Validator.check_schema(schema)
