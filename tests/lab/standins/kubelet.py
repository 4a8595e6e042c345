"""A stand-in for the kubelet: it runs nothing, and reports the pods bound to its node as running.

Arguments: KUBECONFIG NODE VERSION POD_RANGE
"""

import ipaddress
import itertools
import logging
import sys
import time
from pathlib import Path

from standins.api import FAILURES, Client, Json, now
from standins.control import Cache, Key, WorkQueue, start_logging

CAPACITY = {"cpu": "100000", "memory": "1000Ti", "ephemeral-storage": "1000Ti", "pods": "100000"}
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
HEARTBEAT_SECONDS = 60
WORKERS = 8


def node(name: str, version: str) -> Json:
    ready = {"type": "Ready", "status": "True", "reason": "StandIn", "lastHeartbeatTime": now()}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "conditions": [ready | {"lastTransitionTime": now()}],
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "containerRuntimeVersion": "stand-in"},
        },
    }


def container_status(container: Json, runs_to_completion: bool) -> Json:
    image = container["image"]
    status = {"name": container["name"], "image": image, "imageID": "", "restartCount": 0}
    if not image.startswith("localhost/"):
        message = f'failed to pull image "{image}": the stand-in kubelet has only localhost/ images'
        return status | {"ready": False, "state": {"waiting": {"reason": "ErrImagePull", "message": message}}}
    if runs_to_completion:
        ended = {"exitCode": 0, "reason": "Completed", "startedAt": now(), "finishedAt": now()}
        return status | {"ready": True, "state": {"terminated": ended}}
    return status | {"ready": True, "started": True, "state": {"running": {"startedAt": now()}}}


def pod_status(spec: Json, address: str) -> Json:
    inits = [container_status(each, each.get("restartPolicy") != "Always") for each in spec.get("initContainers", [])]
    containers = [container_status(each, runs_to_completion=False) for each in spec["containers"]]
    initialized = all(each["ready"] for each in inits)
    ready = initialized and all(each["ready"] for each in containers)
    conditions = {"Initialized": initialized, "ContainersReady": ready, "Ready": ready}
    return {
        "phase": "Running" if ready else "Pending",
        "conditions": [
            {"type": kind, "status": str(holds), "lastTransitionTime": now()} for kind, holds in conditions.items()
        ],
        "startTime": now(),
        "podIP": address,
        "podIPs": [{"ip": address}],
        "initContainerStatuses": inits,
        "containerStatuses": containers,
    }


def needs_report(pod: Json) -> bool:
    """True for a new pod, and for one whose images have changed."""
    if pod["status"]["phase"] in ("Succeeded", "Failed"):
        return False
    reported = [each["image"] for each in pod["status"].get("containerStatuses", [])]
    return reported != [each["image"] for each in pod["spec"]["containers"]]


class Kubelet:
    def __init__(self, client: Client, name: str, pod_range: str) -> None:
        self._client = client
        self._addresses = itertools.cycle(list(ipaddress.ip_network(pod_range).hosts()))
        self._queue = WorkQueue(self._reconcile)
        self._pods = Cache(
            client, "/api/v1/pods", lambda pod: self._queue.add(Key.of(pod)), f"fieldSelector=spec.nodeName={name}"
        )
        self._queue.start(WORKERS)

    def _reconcile(self, key: Key) -> None:
        pod = self._pods.items.get(key)
        if pod is None:
            return
        path, metadata = f"/api/v1/namespaces/{key.namespace}/pods/{key.name}", pod["metadata"]
        if metadata.get("deletionGracePeriodSeconds"):
            self._client.delete(path, metadata["uid"], gracePeriodSeconds=0)
        elif "deletionTimestamp" not in metadata and needs_report(pod):
            status = pod_status(pod["spec"], pod["status"].get("podIP") or str(next(self._addresses)))
            unchanged = {"resourceVersion": metadata["resourceVersion"]}
            self._client.patch(f"{path}/status", {"metadata": unchanged, "status": status}, "strategic-merge")


def main(kubeconfig: str, name: str, version: str, pod_range: str) -> None:
    start_logging()
    client = Client(Path(kubeconfig))
    client.create("/api/v1/nodes", node(name, version))
    client.create(LEASES, {"metadata": {"name": name}, "spec": {"holderIdentity": name}})
    Kubelet(client, name, pod_range)
    while True:
        try:
            client.patch(f"{LEASES}/{name}", {"spec": {"renewTime": now(".000000")}})
        except FAILURES as error:
            logging.warning("renewing the node's lease: %s", error)
        time.sleep(HEARTBEAT_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
