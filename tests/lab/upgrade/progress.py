"""What the old release began, the new one finishes: the queue moves, launches end and warm nodes find holders."""

import subprocess
from dataclasses import replace
from pathlib import Path

from drive import POOLS, call, until
from standins.api import Client
from upgrade.access import check_usable
from upgrade.checks import expect_equal, for_each
from upgrade.fill import OWN_POD, STALL, cheap_label
from upgrade.nodes import PODS, Node, within
from upgrade.pools import FULL, MAIN, SIGNAL, WARM
from upgrade.users import HOLDER, OTHER_HOLDER, User


def start_waiting(user: User) -> subprocess.Popen[str]:
    """A `request` that is first in the queue of the full pool."""
    process = user.start("request", "pod", "--pool", FULL, "--priority", "1", "--request-id", "waiting", "-o", "name")
    until("the request to queue", lambda: user.records("--request-id", "waiting", "--state", "queued"), every=0.5)
    return process


def check_queue(api: Client, plugin: Path, blocker: Node, waiting: subprocess.Popen[str], queued: list[Node]) -> None:
    holder = User(HOLDER, plugin)
    expect_equal("the waiting request's exit code, with no room", waiting.poll(), None)
    User(blocker.holder, plugin).call("release", blocker.id)
    served, complaint = waiting.communicate(timeout=120)
    expect_equal(f"the waiting request's exit code ({complaint})", waiting.returncode, 0)
    check_usable(Node(served.strip(), "pod", FULL, "in-use", HOLDER), holder)
    still = holder.records("--pool", FULL, "--state", "queued").keys() - {OWN_POD}
    expect_equal("those behind it", still, {node.id for node in queued})

    api.patch(f"{POOLS}/{FULL}", {"spec": {"limits": {"nodes": 10}}})
    usable = [node for node in queued if cheap_label(node.kind) == node.kind]
    holder.await_states({node.id: "in-use" if node in usable else "building" for node in queued})
    for_each(lambda node: check_usable(node, holder), usable)
    until("a user's own pod to run", lambda: api.get(f"{within(FULL, PODS)}/{OWN_POD}")["status"]["phase"] == "Running")


def resume_launches(api: Client, plugin: Path, building: list[Node]) -> None:
    """Takes away what each was waiting for."""
    holder = User(HOLDER, plugin)
    call("kubectl", "delete", "validatingwebhookconfiguration", STALL)
    (machine,) = api.get("/api/v1/nodes")["items"]
    for node in building:
        if node.kind in ("pod", "isolated"):
            holder.call("exec", node.id, "--", "touch", SIGNAL)
        elif node.kind != "namespace":
            pods = within(MAIN if node.kind == "vm" else holder.records()[node.id]["namespace"], PODS)
            prefix = f"virt-launcher-{node.id if node.kind == 'vm' else 'control-plane'}-"
            names = (it["metadata"]["name"] for it in api.get(pods)["items"])
            (launcher,) = (name for name in names if name.startswith(prefix))
            binding = {"metadata": {"name": launcher}, "target": {"name": machine["metadata"]["name"]}}
            api.create(f"{pods}/{launcher}/binding", binding)


def check_launched(plugin: Path, building: list[Node]) -> None:
    holder = User(HOLDER, plugin)
    holder.await_states({node.id: "in-use" for node in building})
    for_each(lambda node: check_usable(node, holder), building)


def check_hand_over(warm: Node, plugin: Path) -> None:
    user = User(OTHER_HOLDER, plugin)
    expect_equal(f"the node of a request for a {warm.kind}", user.request(warm.kind, WARM, "--timeout", "1m"), warm.id)
    check_usable(replace(warm, state="in-use", holder=user.name), user)
