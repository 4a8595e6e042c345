"""The everyday commands, from the plugin of one release to the server of the other."""

from datetime import datetime, timedelta
from pathlib import Path

from drive import until
from upgrade.access import check_enters, check_kept_out, check_kubeconfig, check_usable, expect_output
from upgrade.checks import expect, expect_equal, for_each
from upgrade.nodes import Node
from upgrade.pools import DAILY
from upgrade.users import GUEST, HOLDER, User, scratch

CONTENT = bytes(range(256)) * 1024


def check_all(plugin: Path) -> None:
    user = User(HOLDER, plugin)
    for_each(lambda kind: check_life(user, kind), ["pod", "isolated", "namespace"])
    check_warm(user)
    check_run(user)


def check_life(user: User, kind: str) -> None:
    node = Node(user.request(kind, DAILY, "--ttl", "1h"), kind, DAILY, "in-use", user.name)
    record = user.records("--mine")[node.id]
    expect_equal(f"{node.id} in the list", (record["state"], record["holder"]), ("in-use", user.name))
    check_usable(node, user)
    check_kubeconfig(node, user.kubeconfig(node.id))
    if kind != "namespace":
        expect_equal("exec's exit code", user.attempt("exec", node.id, "--", "sh", "-c", "exit 5").returncode, 5)
        check_copy(node, user)
    check_extend(node, user)
    check_hold(node, user)
    user.call("release", node.id, "--held", "--wait")
    expect(node.id not in user.records(), f"{node.id} outlived its release")


def check_copy(node: Node, user: User) -> None:
    folder = scratch()
    (folder / "sent").write_bytes(CONTENT)
    user.call("cp", folder / "sent", f"{node.id}:/tmp/copy")
    user.call("cp", f"{node.id}:/tmp/copy", folder / "back")
    expect((folder / "back").read_bytes() == CONTENT, f"a file came back changed from {node.id}")


def check_extend(node: Node, user: User) -> None:
    def expiry() -> datetime:
        return datetime.strptime(user.records()[node.id]["expires"], "%Y-%m-%dT%H:%M:%S%z")

    before = expiry()
    user.call("extend", node.id, "--by", "30m")
    expect_equal(f"what {node.id} gained", expiry() - before, timedelta(minutes=30))


def check_hold(node: Node, user: User) -> None:
    guest = User(GUEST, user.plugin)
    check_kept_out(node, guest)
    user.call("hold", node.id, "--reason", "a look", "--for", f"user:{GUEST}")
    record = user.records()[node.id]
    expect_equal(f"{node.id} in the list", (record["state"], record["hold"]["reason"]), ("hold", "a look"))
    check_enters(node, guest)


def await_spare(user: User, other_than: str = "") -> str:
    def spares() -> set[str]:
        return user.records("--pool", DAILY, "--state", "ready").keys() - {other_than}

    until("a warm pod", spares, every=0.5)
    (warm,) = spares()
    return warm


def check_renewal(plugin: Path) -> None:
    """The old release gives a restricted pool's pods no /workspace, so its warm one would not be what was asked for."""
    user = User(HOLDER, plugin)
    old, node = await_spare(user), user.request("spare", DAILY)
    user.call("exec", node, "--", "touch", "/workspace/file")
    user.call("release", node)
    await_spare(user, other_than=old)


def check_warm(user: User) -> None:
    warm = await_spare(user)
    expect_equal("the node of a request for a warm label", user.request("spare", DAILY), warm)
    check_usable(Node(warm, "pod", DAILY, "in-use", user.name), user)
    user.call("release", warm)


def check_run(user: User) -> None:
    folder = scratch()
    (folder / "in").write_bytes(CONTENT)
    copies = ["--copy-in", f"{folder}/in:/tmp/in", "--copy-out", f"/tmp/out:{folder}/out"]
    script = 'cp /tmp/in /tmp/out; echo "$WORD ${NODEPOOL_DB_HOST:+db}"; exit 9'
    ask = ["--pool", DAILY, "--tag", "by=run"]
    done = user.attempt("run", "pod", "--with", "db=pod", *ask, *copies, "-e", "WORD=hi", "--", "sh", "-c", script)
    expect_equal(f"a job ({done.stderr.strip()})", (done.returncode, done.stdout), (9, "hi db\n"))
    expect((folder / "out").read_bytes() == CONTENT, "a job's file came back changed")
    done = user.attempt("run", "namespace", *ask, "--", "kubectl", "create", "configmap", "made")
    expect_output("a job in a namespace", done, "configmap/made created")
    expect_equal("the nodes of ended jobs", user.records("--tag", "by=run", "--state", "in-use"), {})
