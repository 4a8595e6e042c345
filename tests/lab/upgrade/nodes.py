"""A node that the test made, and the objects behind it."""

from dataclasses import dataclass

from drive import IMAGE
from standins.api import Json

PODS, VMS = "/api/v1/{}pods", "/apis/kubevirt.io/v1/{}virtualmachines"
SANDBOXES = "/apis/nodepool.dev/v1alpha1/{}nodesandboxes"
COLLECTIONS = {"pod": PODS, "isolated": SANDBOXES, "namespace": SANDBOXES, "vm": VMS, "cluster": SANDBOXES}


def within(namespace: str, collection: str) -> str:
    return collection.format(f"namespaces/{namespace}/")


def everywhere(collection: str) -> str:
    return collection.format("")


@dataclass(frozen=True)
class Node:
    id: str
    kind: str
    pool: str
    # The one that it has at the upgrade.
    state: str
    # Empty for a warm node.
    holder: str

    @property
    def path(self) -> str:
        return f"{within(self.pool, COLLECTIONS[self.kind])}/{self.id}"


def in_state(nodes: list[Node], *states: str) -> list[Node]:
    return [node for node in nodes if node.state in states]


def own_pod(name: str, **container: object) -> Json:
    """One that a user submits without the plugin."""
    spec = {"containers": [{"name": "main", "image": IMAGE, **container}], "terminationGracePeriodSeconds": 1}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
