"""Who gets into a node. Each node carries a mark, so that getting in also shows that its contents are there."""

from pathlib import Path

from drive import until
from upgrade.checks import Finished, expect, expect_denied, expect_equal
from upgrade.nodes import Node
from upgrade.users import GUEST, HOLDER, OTHER_HOLDER, STRANGER, User, attempt

MARK = "/tmp/mark"
# What it takes to enter each kind, in RBAC's words.
RIGHTS = {
    "pod": 'get resource "pods/exec"',
    "isolated": 'get resource "pods/exec"',
    "namespace": 'create resource "serviceaccounts/token"',
    "vm": 'get resource "secrets"',
    "cluster": 'get resource "secrets"',
}


def kubectl(kubeconfig: Path, *arguments: str) -> Finished:
    return attempt("kubectl", "--kubeconfig", kubeconfig, *arguments)


def expect_output(what: str, done: Finished, output: str) -> None:
    expect_equal(f"{what} ({done.stderr.strip()})", (done.returncode, done.stdout.strip()), (0, output))


def mark(node: Node, user: User) -> None:
    if node.kind != "namespace":
        user.call("exec", node.id, "--", "sh", "-c", f"echo {node.id} >{MARK}")
    if node.kind in ("namespace", "cluster"):
        made = kubectl(user.kubeconfig(node.id), "create", "configmap", "mark", f"--from-literal=id={node.id}")
        expect_output(f"marking {node.id}", made, "configmap/mark created")


def use_kubeconfig(node: Node, kubeconfig: Path) -> Finished:
    """Prints the node's ID, by the most that a kubeconfig for its kind allows."""
    if node.kind in ("namespace", "cluster"):
        return kubectl(kubeconfig, "get", "configmap", "mark", "-o", "jsonpath={.data.id}")
    if node.kind == "vm":
        return kubectl(kubeconfig, "get", "virtualmachine", node.id, "-o", "jsonpath={.metadata.name}")
    return kubectl(kubeconfig, "exec", node.id, "--", "cat", MARK)


def check_kubeconfig(node: Node, kubeconfig: Path) -> None:
    expect_output(f"the kubeconfig of {node.id}", use_kubeconfig(node, kubeconfig), node.id)


def check_enters(node: Node, user: User) -> None:
    if node.kind == "namespace":
        check_kubeconfig(node, user.kubeconfig(node.id))
    else:
        expect_output(f"{user.name} in {node.id}", user.attempt("exec", node.id, "--", "cat", MARK), node.id)


def check_kept_out(node: Node, user: User) -> None:
    way_in = ["kubeconfig", node.id] if node.kind == "namespace" else ["exec", node.id, "--", "true"]
    # Without a hold for them, the guest can't even see the node.
    reason = "you have no access to pool" if user.name == GUEST else f'User "{user.name}" cannot {RIGHTS[node.kind]}'
    expect_denied(f"{user.name} in {node.id}", user.attempt(*way_in), reason)


def check_doors(node: Node, plugin: Path) -> None:
    """Of a marked node that is in use or on hold."""
    invited = [node.holder, GUEST] if node.state == "hold" else [node.holder]
    for name in (HOLDER, OTHER_HOLDER, GUEST, STRANGER):
        check = check_enters if name in invited else check_kept_out
        check(node, User(name, plugin))


def check_usable(node: Node, user: User) -> None:
    """Of a node that has just become this user's."""
    mark(node, user)
    check_enters(node, user)
    check_kept_out(node, User(STRANGER, user.plugin))


def check_revoked(node: Node, kubeconfig: Path) -> None:
    """Of a released node. A cluster's kubeconfig is for a server that has gone."""

    def is_refused() -> bool:
        done = use_kubeconfig(node, kubeconfig)
        expect(done.returncode and "You must be logged in" in done.stderr, f"it got {done.stdout} {done.stderr}")
        return True

    if node.kind != "cluster":
        until(f"the token of {node.id} to stop working", is_refused, 60, 1)
