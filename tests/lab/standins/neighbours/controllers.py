"""The neighbours that write to pods, each under the real one's account. A refused write is logged and tried again."""

import copy
import json
from collections.abc import Callable

from standins.api import Client, Json, dig
from standins.control import Cache, Key, WorkQueue
from standins.neighbours import multiarch
from standins.neighbours.webhooks import annotations

NETWORK_STATUS = "k8s.v1.cni.cncf.io/network-status"
POD_ENI = "vpc.amazonaws.com/pod-eni"


def multus(client: Client, path: str, pod: Json) -> None:
    """Records a placed pod's networks by replacing its status, for it may not patch."""
    if "nodeName" in pod["spec"] and NETWORK_STATUS not in annotations(pod):
        annotations(pod)[NETWORK_STATUS] = json.dumps([{"name": "lab", "interface": "eth0", "default": True}])
        client.replace(f"{path}/status", pod)


def vpc_resource_controller(client: Client, path: str, pod: Json) -> None:
    """Records the network interface that EKS has made for a placed pod."""
    if "nodeName" in pod["spec"] and POD_ENI not in annotations(pod):
        interfaces = json.dumps([{"eniId": f"eni-{pod['metadata']['uid'][:8]}", "vlanId": 1}])
        client.patch(path, {"metadata": {"annotations": {POD_ENI: interfaces}}})


class Controller:
    """Shows `act` each live pod of the namespaces where the label `scope` is `enabled`."""

    def __init__(self, client: Client, scope: str, act: Callable[[Client, str, Json], None]) -> None:
        self._client, self._scope, self._act = client, scope, act
        self.queue = WorkQueue(self._reconcile)

    def start(self, namespaces: Cache, pods: Cache) -> None:
        self._namespaces, self._pods = namespaces, pods
        self.queue.start(1)

    def _reconcile(self, key: Key) -> None:
        namespace, pod = self._namespaces.items.get(Key("", key.namespace)), self._pods.items.get(key)
        in_scope = dig(namespace, "metadata", "labels").get(self._scope) == "enabled"
        if in_scope and pod and "deletionTimestamp" not in pod["metadata"]:
            self._act(self._client, f"/api/v1/namespaces/{key.namespace}/pods/{key.name}", copy.deepcopy(pod))


def start(client: Client) -> None:
    controllers = [
        Controller(client.acting_as("system:serviceaccount:openshift-multus:multus"), "lab.test/multus", multus),
        Controller(client.acting_as("eks:vpc-resource-controller"), "lab.test/eks", vpc_resource_controller),
        Controller(client.acting_as(multiarch.ACCOUNT), multiarch.SCOPE, multiarch.place),
    ]

    def on_pod(pod: Json) -> None:
        for controller in controllers:
            controller.queue.add(Key.of(pod))

    def on_namespace(namespace: Json) -> None:
        for key, pod in list(pods.items.items()):
            if key.namespace == namespace["metadata"]["name"]:
                on_pod(pod)

    pods = Cache(client, "/api/v1/pods", on_pod)
    namespaces = Cache(client, "/api/v1/namespaces", on_namespace)
    for controller in controllers:
        controller.start(namespaces, pods)
