"""Brings nodes of each kind into each state, with the old plugin and as ordinary users."""

from dataclasses import dataclass, field
from pathlib import Path

from drive import apply, until
from standins.api import Client
from upgrade.checks import for_each
from upgrade.nodes import PODS, Node, in_state, own_pod, within
from upgrade.pools import FULL, KINDS, MAIN, SIGNAL, WARM
from upgrade.users import GUEST, HOLDER, OTHER_HOLDER, PATIENCE_SECONDS, POOL_ADMIN, User

OWN_POD = "own"
FOREIGN_FINALIZER = "lab.test/linger"
STALL = "stall.lab.test"


def stall_slow_namespaces() -> None:
    """Someone else's webhook is down, so the keeper can't make the namespace of a `slow-namespace` node."""
    webhook = {
        "name": STALL,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "missing"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["CREATE"]}],
        "matchConditions": [{"name": "slow", "expression": "object.metadata.name.startsWith('slow-namespace-')"}],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    apply({**kind, "metadata": {"name": STALL}, "webhooks": [webhook]})


def cheap_label(kind: str) -> str:
    """A label of that kind whose guests, if it has any, do not boot."""
    return f"slow-{kind}" if kind in ("vm", "cluster") else kind


@dataclass
class Filler:
    api: Client
    plugin: Path
    nodes: list[Node] = field(default_factory=list)

    def begin(self, kinds: dict[str, list[str]]) -> None:
        """Asks for the nodes that take long, given the kinds for each of `in-use` and `hold`."""
        stall_slow_namespaces()
        for state, holder in (("in-use", HOLDER), ("hold", OTHER_HOLDER)):
            for kind in kinds[state]:
                self._ask(kind, kind, MAIN, state, holder)
        for kind in KINDS:
            self._ask(kind, f"slow-{kind}", MAIN, "building")
        self.api.acting_as(HOLDER).create(within(MAIN, PODS), own_pod(OWN_POD))

    def occupy_full_pool(self) -> Node:
        blocker = User(OTHER_HOLDER, self.plugin).request("pod", FULL)
        self.nodes.append(Node(blocker, "pod", FULL, "in-use", OTHER_HOLDER))
        return self.nodes[-1]

    def queue(self) -> None:
        for kind in KINDS:
            self._ask(kind, cheap_label(kind), FULL, "queued")
        self.api.acting_as(HOLDER).create(within(FULL, PODS), own_pod(OWN_POD))

    def kill(self) -> None:
        """Nodes that were in use and died, which are kept for their logs."""
        holder = User(HOLDER, self.plugin)
        for kind in ("pod", "isolated"):
            node = holder.request(f"mortal-{kind}", MAIN)
            holder.call("exec", node, "--", "touch", SIGNAL)
            self.nodes.append(Node(node, kind, MAIN, "failed", HOLDER))
        node = holder.request("namespace", MAIN)
        path = f"/api/v1/namespaces/{holder.records()[node]['namespace']}"
        self.api.delete(path, self.api.get(path)["metadata"]["uid"])
        self.nodes.append(Node(node, "namespace", MAIN, "failed", HOLDER))

    def hold(self) -> None:
        held = in_state(self.nodes, "hold")
        self._admin.await_states({node.id: "in-use" for node in held})
        for node in held:
            User(node.holder, self.plugin).call("hold", node.id, "--reason", "debugging", "--for", f"user:{GUEST}")

    def await_warm(self, kinds: list[str]) -> None:
        def ready() -> dict[str, str]:
            return {it["label"]: it["id"] for it in self._admin.records("--pool", WARM, "--state", "ready").values()}

        until("the warm nodes", lambda: len(ready()) == len(kinds), PATIENCE_SECONDS, 1)
        self.nodes += [Node(node, kind, WARM, "ready", "") for kind, node in ready().items()]

    def add_fleeting(self) -> None:
        """Nodes that the keeper soon ends, so they come last: released ones, and guests that never started."""
        holder = User(HOLDER, self.plugin)
        doomed = [self._ask(kind, cheap_label(kind), MAIN, "deleting") for kind in KINDS]
        holder.await_states({it.id: "in-use" if cheap_label(it.kind) == it.kind else "building" for it in doomed})
        for kind in ("vm", "cluster"):
            self._ask(kind, f"broken-{kind}", MAIN, "failed")
        for_each(self._add_finalizer, doomed)
        holder.call("release", *(node.id for node in doomed))

    def await_states(self) -> None:
        self._admin.await_states({node.id: node.state for node in self.nodes})

    @property
    def _admin(self) -> User:
        return User(POOL_ADMIN, self.plugin)

    def _ask(self, kind: str, label: str, pool: str, state: str, holder: str = HOLDER) -> Node:
        node = User(holder, self.plugin).request(label, pool, "--no-wait", "--ttl", "3h", "--tag", f"state={state}")
        self.nodes.append(Node(node, kind, pool, state, holder))
        return self.nodes[-1]

    def _add_finalizer(self, node: Node) -> None:
        def added() -> object:
            metadata = self.api.get(node.path)["metadata"]
            finalizers = [*metadata.get("finalizers", []), FOREIGN_FINALIZER]
            change = {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}
            return self.api.patch(node.path, {"metadata": change})

        until(f"a finalizer on {node.id}", added, 30)
