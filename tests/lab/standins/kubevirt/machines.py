"""Starts and stops each VirtualMachine's instance as its run strategy says, and reports on it."""

from standins.api import ApiError, Client, Json, dig
from standins.control import Again, Key
from standins.kubevirt.objects import (
    API,
    Obstacle,
    condition,
    controlled_by,
    find_condition,
    has_ended,
    is_deleted,
    is_owned,
    phase_of,
    set_finalizer,
    vm_path,
    vmi_path,
    write_status,
)

FINALIZER = "kubevirt.io/virtualMachineControllerFinalize"
INSTANCETYPES = "/apis/instancetype.kubevirt.io/v1beta1"
# The printable status for each reason that the instance gives for not starting.
STUCK = {"FailedPvcNotFound": "ErrorPvcNotFound", "Unschedulable": "ErrorUnschedulable", "ErrImagePull": "ErrImagePull"}


def reconcile(client: Client, key: Key) -> None:
    vm = client.find(vm_path(key))
    if vm is None:
        return
    vmi = client.find(vmi_path(key))
    if vmi and not is_owned(vmi, vm):
        vmi = None
    if is_deleted(vm) and vmi is None:
        set_finalizer(client, vm_path(key), vm, FINALIZER, present=False)
        return
    if not is_deleted(vm):
        vm = set_finalizer(client, vm_path(key), vm, FINALIZER, present=True)

    failure = []
    if vmi is None and run_strategy(vm) in ("Always", "RerunOnFailure", "Once"):
        try:
            vmi = start(client, vm)
        except Obstacle as obstacle:
            failure = [condition("Failure", True, obstacle.reason, str(obstacle))]
    elif vmi and not is_deleted(vmi) and must_stop(vm, vmi):
        client.delete(vmi_path(key), vmi["metadata"]["uid"])
    write_status(client, f"{vm_path(key)}/status", vm, status(vm, vmi, failure))
    if failure:
        raise Again


def run_strategy(vm: Json) -> str:
    return str(vm["spec"].get("runStrategy") or ("Always" if vm["spec"].get("running") else "Halted"))


def must_stop(vm: Json, vmi: Json) -> bool:
    """An instance that has ended is removed only to make way for the next."""
    strategy = run_strategy(vm)
    restarts = (strategy == "Always" and has_ended(vmi)) or (strategy == "RerunOnFailure" and phase_of(vmi) == "Failed")
    return is_deleted(vm) or strategy == "Halted" or restarts


def start(client: Client, vm: Json) -> Json:
    key, template = Key.of(vm), vm["spec"]["template"]
    domain = dig(template, "spec", "domain") | size_from_instancetype(client, vm)
    vmi = {
        "apiVersion": vm["apiVersion"],
        "kind": "VirtualMachineInstance",
        "metadata": {
            "name": key.name,
            "labels": dig(template, "metadata", "labels"),
            "annotations": dig(template, "metadata", "annotations"),
            "ownerReferences": controlled_by(vm),
        },
        "spec": template["spec"] | {"domain": domain},
    }
    try:
        return client.create(f"{API}/namespaces/{key.namespace}/virtualmachineinstances", vmi)
    except ApiError as error:
        raise Obstacle("FailedCreate", f"Failure while starting VMI: {error}") from error


def size_from_instancetype(client: Client, vm: Json) -> Json:
    wanted = dig(vm, "spec", "instancetype")
    if "name" not in wanted:
        return {}
    collection = "virtualmachineclusterinstancetypes"
    if wanted.get("kind", "").lower().startswith("virtualmachineinstancetype"):
        collection = f"namespaces/{vm['metadata']['namespace']}/virtualmachineinstancetypes"
    try:
        found = client.get(f"{INSTANCETYPES}/{collection}/{wanted['name']}")["spec"]
    except ApiError as error:
        raise Obstacle("FailedFindInstancetype", f"failed to find instancetype: {error}") from error
    return {"cpu": {"sockets": found["cpu"]["guest"]}, "memory": {"guest": found["memory"]["guest"]}}


def status(vm: Json, vmi: Json | None, failure: list[Json]) -> Json:
    absent = condition("Ready", False, "VMINotExists", "VMI does not exist")
    unreported = condition("Ready", False, "VMIConditionMissing", "VMI is missing the Ready condition")
    conditions = dig(vmi, "status").get("conditions") or [unreported if vmi else absent]
    ready = vmi is not None and find_condition(vmi, "Ready").get("status") == "True"
    # KubeVirt leaves a false field out.
    flags = {name: True for name, holds in (("created", vmi is not None), ("ready", ready)) if holds}
    return flags | {
        "printableStatus": printable_status(vm, vmi),
        "runStrategy": run_strategy(vm),
        "conditions": conditions + failure,
    }


def printable_status(vm: Json, vmi: Json | None) -> str:
    if is_deleted(vm):
        return "Terminating"
    if vmi is None or has_ended(vmi):
        return "Stopped"
    if is_deleted(vmi) or must_stop(vm, vmi):
        return "Stopping"
    if phase_of(vmi) == "Running":
        return "Running"
    reasons = [each.get("reason") for each in dig(vmi, "status").get("conditions", [])]
    return next((printable for reason, printable in STUCK.items() if reason in reasons), "Starting")
