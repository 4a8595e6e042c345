"""Gives each VirtualMachineInstance one launcher pod, once, and reports on it."""

from standins.api import ApiError, Client, Json, dig
from standins.control import Again, Key
from standins.kubevirt.disks import is_filled, path_of
from standins.kubevirt.handler import ADDRESS
from standins.kubevirt.launcher import CREATED_BY, launcher_pod
from standins.kubevirt.objects import (
    GUEST_IMAGE,
    Obstacle,
    condition,
    find_condition,
    has_ended,
    is_deleted,
    is_owned,
    phase_of,
    set_finalizer,
    vmi_path,
    write_status,
)

FINALIZER = "kubevirt.io/foregroundDeleteVirtualMachine"
NO_POD = condition("Ready", False, "PodNotExists", "virt-launcher pod has not yet been scheduled")


def reconcile(client: Client, key: Key, guest_root: str) -> None:
    vmi = client.find(vmi_path(key))
    if vmi is None:
        return
    pods = f"/api/v1/namespaces/{key.namespace}/pods"
    candidates = client.get(f"{pods}?labelSelector={CREATED_BY}={vmi['metadata']['uid']}")["items"]
    launchers = [pod for pod in candidates if is_owned(pod, vmi)]
    launchers.sort(key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
    if not is_deleted(vmi):
        vmi = set_finalizer(client, vmi_path(key), vmi, FINALIZER, present=True)
    elif launchers:
        for pod in launchers:
            if not is_deleted(pod):
                client.delete(f"{pods}/{pod['metadata']['name']}", pod["metadata"]["uid"])
    else:
        set_finalizer(client, vmi_path(key), vmi, FINALIZER, present=False)
        return
    if has_ended(vmi):
        return

    if not launchers and "activePods" not in dig(vmi, "status"):
        try:
            check_volumes(client, vmi)
            launchers = [launch(client, pods, launcher_pod(vmi, guest_root))]
        except Obstacle as obstacle:
            kind = "DataVolumesReady" if obstacle.reason == "NotAllDVsReady" else "Synchronized"
            stuck = condition(kind, False, obstacle.reason, str(obstacle))
            phase = "Scheduling" if obstacle.reason == "ErrImagePull" else "Pending"
            write_status(client, vmi_path(key), vmi, {"phase": phase, "conditions": [NO_POD, stuck]})
            raise Again from obstacle
    if launchers and (address := dig(launchers[0], "status").get("podIP")):
        vmi["metadata"].setdefault("annotations", {})[ADDRESS] = address
    write_status(client, vmi_path(key), vmi, status(vmi, launchers[0] if launchers else None))


def check_volumes(client: Client, vmi: Json) -> None:
    key = Key.of(vmi)
    volumes = vmi["spec"].get("volumes", [])
    for volume in volumes:
        claim = dig(volume, "persistentVolumeClaim").get("claimName") or dig(volume, "dataVolume").get("name")
        path = f"/api/v1/namespaces/{key.namespace}/persistentvolumeclaims/{claim}"
        if claim and client.find(path) is None:
            raise Obstacle("FailedPvcNotFound", f"PVC {key.namespace}/{claim} does not exist, waiting for it to appear")
        if "dataVolume" in volume and not is_filled(client.find(path_of(Key(key.namespace, claim or "")))):
            raise Obstacle("NotAllDVsReady", "Not all of the VMI's DVs are ready")
    for volume in volumes:
        image = dig(volume, "containerDisk").get("image", GUEST_IMAGE)
        if image != GUEST_IMAGE:
            raise Obstacle("ErrImagePull", f'failed to pull image "{image}": the lab has only {GUEST_IMAGE}')


def launch(client: Client, pods: str, pod: Json) -> Json:
    try:
        return client.create(pods, pod)
    except ApiError as error:
        raise Obstacle("FailedCreate", f"failed to create virtual machine pod: {error}") from error


def status(vmi: Json, pod: Json | None) -> Json:
    if pod is None or has_ended(pod) or is_deleted(pod):
        ending = condition("Ready", False, "PodTerminating", "virt-launcher pod is terminating")
        phase = "Failed"
        if pod and phase_of(pod) == "Succeeded":
            phase = "Succeeded"
        elif pod and not has_ended(pod):
            phase = phase_of(vmi) or "Scheduling"
        return dig(vmi, "status") | {"phase": phase, "conditions": [ending]}

    node = pod["spec"].get("nodeName", "")
    active = {"activePods": {pod["metadata"]["uid"]: node}}
    if phase_of(vmi) == "Running":
        return dig(vmi, "status") | {"conditions": [copy_condition(pod, "Ready")]}
    conditions = [condition("Ready", False, "GuestNotRunning", "Guest VM is not reported as running")]
    if phase_of(pod) != "Running":
        if find_condition(pod, "PodScheduled").get("status") == "False":
            conditions.append(copy_condition(pod, "PodScheduled"))
        return active | {"phase": "Scheduling", "conditions": conditions}
    # From here on the phase is the handler's.
    return active | {"phase": "Scheduled", "nodeName": node, "conditions": conditions}


def copy_condition(pod: Json, kind: str) -> Json:
    found = find_condition(pod, kind)
    return condition(kind, found.get("status") == "True", found.get("reason", ""), found.get("message", ""))
