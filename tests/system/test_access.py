"""Who may do what, tried as real other users."""

import contextlib
import ctypes
import os
import re
import stat

import pytest
from harness import BAD_INPUT, FAILED, ROOT, RpcError, eventually
from users import User, needs_root

DENIED = 6
ALICE, BOB, STAFF = 61001, 61002, 61100
KEY = {"op": "toy", "shape": {"tokens": 16}}


def dispatch_table():
    """Each method's access class, and the type of each of its parameters."""
    source = (ROOT / "daemon/server/dispatch.c").read_text()
    table = source.partition("METHODS[] = {")[2].partition("\n};")[0]
    methods = {}
    for entry in re.split(r"\n    \{", table)[1:]:
        name, access = re.match(r'"(\w+)",\s*(\w+)', entry).groups()
        params = dict(re.findall(r'\{"(\w+)", &(\w+)', entry))
        methods[name] = (access.removeprefix("GT_ACCESS_").lower(), params)
    assert len(methods) == table.count("gt_method_")
    return methods


def documented_classes():
    manual = (ROOT / "docs/operators/access.md").read_text()
    rows = re.findall(r"^\| (read|quota|owner|operator) \|(.*?)\|", manual, re.M)
    return {name: access for access, names in rows for name in re.findall(r"`(\w+)`", names)}


def code_of(user, method, **params):
    try:
        user.call(method, **params)
    except RpcError as refusal:
        return refusal.code
    return None


@pytest.fixture
def alice(node):
    return User(node, ALICE)


@pytest.fixture
def bob(node):
    return User(node, BOB)


def test_every_method_has_the_class_that_the_manual_gives_it():
    assert {name: access for name, (access, _) in dispatch_table().items()} == documented_classes()


@needs_root
def test_every_method_keeps_to_its_class(daemon, alice):
    for method, access in documented_classes().items():
        assert code_of(alice, method, nonsense=1) == (DENIED if access == "operator" else BAD_INPUT)
        assert code_of(daemon, method, nonsense=1) == BAD_INPUT
    for method, (_, params) in dispatch_table().items():
        if "share" in params:
            assert code_of(alice, method, share=True) == DENIED, method


@needs_root
def test_a_user_tunes_and_reads_but_changes_nothing_else(daemon, alice):
    job = daemon.wait(alice.submit(16, share=False))
    assert (job["state"], job["owner"]) == ("done", ALICE)
    winner = alice.call("get", **KEY)
    row = {"op": "toy", "shape": {"tokens": 4}, "target": "Toy", "config": {"a": 1, "b": 1}}
    assert code_of(alice, "import", rows=[row]) == DENIED
    assert code_of(alice, "rollback", **KEY) == DENIED
    assert code_of(alice, "regime", op="toy", regime="sustained") == DENIED
    with alice.connect() as client:
        client.socket.sendall(b'{"jsonrpc":"2.0","method":"pause"}\n')
        status = client.call("status")
    assert (status["paused"], status["caller"]) == (False, {"uid": ALICE, "operator": False})
    assert alice.call("regime", op="toy")["regime"] == "rested"
    assert alice.call("list") == [winner]


@needs_root
def test_tunectl_says_what_is_denied_and_to_whom(daemon, alice):
    assert alice.tunectl("tune", "toy", "tokens=16", "--wait").returncode == 0
    assert f"uid {ALICE}, not an operator" in alice.tunectl("status").stdout
    assert str(ALICE) in alice.tunectl("jobs").stdout
    for words in (["pause"], ["pin", "toy", "tokens=16"], ["tune", "toy", "--share"]):
        refused = alice.tunectl(*words)
        assert refused.returncode == 1
        assert re.search(rf"needs an operator, and uid {ALICE}", " ".join(refused.stderr.split()))


@needs_root
def test_a_user_cancels_only_what_nobody_else_asked_for(daemon, alice, bob):
    daemon.call("pause")
    own, twin, roots = alice.submit(1), alice.submit(2), daemon.submit()
    asked = alice.call("request", op="toy", shape={}, values=[3])["job"]
    assert bob.call("request", op="toy", shape={}, values=[3])["job"] == asked
    assert (alice.submit(1), bob.submit(2)) == (own, twin)
    for user, job in [(bob, own), (alice, roots), (alice, twin), (bob, twin), (alice, asked)]:
        assert code_of(user, "cancel", job=job) == DENIED
    assert {job["state"] for job in daemon.call("jobs")} == {"queued"}
    assert alice.call("cancel", job=own)["state"] == "cancelled"
    assert daemon.call("cancel", job=twin)["state"] == "cancelled"


@needs_root
def test_owners_and_quotas_outlive_the_daemon(node, toy, alice, bob):
    node.config["max_user_jobs"] = 1
    toy.script(hold={"do": "prepare"})
    node.start()
    job = alice.submit(1)
    node.stop()
    node.start()
    assert [job["owner"] for job in bob.call("jobs")] == [ALICE]
    with pytest.raises(RpcError, match="over quota"):
        alice.submit(2)
    assert code_of(bob, "cancel", job=job) == DENIED
    assert alice.call("cancel", job=job)["state"] == "cancelled"
    assert alice.submit(2)


@needs_root
def test_each_user_has_a_quota_for_every_kind_of_job(node, toy, alice, bob):
    node.config |= {"max_user_jobs": 2, "max_user_shapes": 4}
    node.start().tune()
    node.call("pause")
    first = alice.submit([1, 2, 3])
    with pytest.raises(RpcError, match=f"4 shapes pending.*uid {ALICE} would have 5"):
        alice.submit([4, 5])
    alice.submit(4)
    for method, params in {
        "tune": {"shapes": {"tokens": 9}},
        "request": {"shape": {}, "values": [9]},
        "bench": {},
        "recheck": {},
    }.items():
        with pytest.raises(RpcError, match="over quota.*2 jobs pending") as refusal:
            alice.call(method, op="toy", **params)
        assert refusal.value.code == FAILED
    assert alice.submit([1, 2, 3]) == first
    assert bob.submit([5, 6, 7, 8])
    assert node.submit(shapes={"tokens": list(range(1, 10))})


@needs_root
def test_one_users_applications_do_not_spend_anothers_hourly_shapes(node, toy, alice, bob):
    node.config["max_requested_shapes"] = 2
    node.start().call("pause")
    assert alice.call("request", op="toy", shape={}, values=[1, 2])["job"]
    assert bob.call("request", op="toy", shape={}, values=[3, 4])["job"]
    with pytest.raises(RpcError, match="2 shapes an hour"):
        alice.call("request", op="toy", shape={}, values=[5])


@needs_root
@pytest.mark.parametrize(
    ("operators", "user", "expected"),
    [
        ([ALICE], {"uid": ALICE}, True),
        (["nobody"], {"uid": 65534}, True),
        ([f"@{STAFF}"], {"uid": ALICE, "gid": STAFF}, True),
        (["@root"], {"uid": ALICE, "groups": [*range(7000, 7100), 0]}, True),
        ([BOB, f"@{ALICE}"], {"uid": ALICE, "gid": BOB, "groups": [BOB]}, False),
        ([], {"uid": ALICE, "gid": 0}, False),
    ],
)
def test_operators_are_named_by_user_or_group(node, operators, user, expected):
    node.config["operators"] = operators
    node.start()
    assert (code_of(User(node, **user), "pause") is None) == expected
    assert node.call("status")["paused"] == expected


@needs_root
def test_root_can_be_an_ordinary_user(node, alice):
    node.config |= {"operators": [ALICE], "trust_root": False}
    node.start()
    assert (code_of(node, "pause"), code_of(alice, "pause")) == (DENIED, None)


@needs_root
def test_the_sockets_mode_keeps_users_out(node, alice):
    node.config["socket_mode"] = "0660"
    node.start()
    assert stat.S_IMODE(node.socket.stat().st_mode) == 0o660
    assert alice.tunectl("status").returncode == 4
    assert User(node, BOB, groups=[os.getegid()]).tunectl("status").returncode == 0


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"operators": "alice"}, "must be a list"),
        ({"operators": ["no such one"]}, "no user 'no such one'"),
        ({"operators": ["@no such one"]}, "no group"),
        ({"operators": [-1]}, "name or number"),
        ({"operators": [2**32]}, "name or number"),
        ({"trust_root": "no"}, "true or false"),
        ({"socket_mode": 660}, "octal"),
        ({"socket_mode": "0668"}, "octal"),
        ({"operator": []}, "operators"),
    ],
)
def test_a_bad_setting_stops_the_start(node, setting, words):
    node.config |= setting
    refusal = node.refusal()
    assert refusal.returncode == 2
    assert words in refusal.stderr


@needs_root
def test_users_cannot_take_each_others_or_the_operators_connections(node, alice, bob):
    node.config["max_connections"] = 32
    node.start()

    def connect_as(user):
        client = stack.enter_context(user.connect())
        with contextlib.suppress(BrokenPipeError):
            client.send("status")
        return client.receive().get("error", {}).get("message")

    with contextlib.ExitStack() as stack:
        assert not any(connect_as(alice) for _ in range(16))
        assert "a user may have 16 connections" in connect_as(alice)
        assert not any(connect_as(bob) for _ in range(14))
        assert "last 2 of 32 connections are for operators" in connect_as(bob)
        assert not any(connect_as(node) for _ in range(2))
        assert "at most 32 connections" in connect_as(node)
    eventually(lambda: alice.tunectl("status").returncode == 0)


@contextlib.contextmanager
def file_events(folder):
    """Yields a function that tells whether anything in the folder was opened or changed."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(folder), 0xFFF) > 0
        yield lambda: bool(events.read(4096))


def test_no_parameter_makes_the_daemon_open_a_path(daemon):
    daemon.tune()
    bait = daemon.folder / "bait"
    bait.mkdir()
    (bait / "op.json").write_text("{}")
    row = KEY | {"target": "Toy", "config": {"a": 1, "b": 1}}
    usual = KEY | {"shapes": {"tokens": 16}, "rows": [row], "job": 1}
    with file_events(bait) as touched:
        for path in (str(bait), f"{bait}/op.json", f"{bait}/new", "../bait", "../../bait/new"):
            baited = {"ROWS": [row | {"target": path, "source": path}], "VALUES": [path]}
            baited |= {"SHAPE": {"dtype": path}, "SHAPES": {"dtype": path}}
            for method, (_, params) in dispatch_table().items():
                given = {name: usual[name] for name in params if name in usual}
                for name, kind in params.items():
                    code_of(daemon, method, **given | {name: baited.get(kind, path)})
        for job in daemon.call("jobs"):
            daemon.wait(job["id"])
        assert not touched()
        (bait / "op.json").read_text()
        assert touched()
