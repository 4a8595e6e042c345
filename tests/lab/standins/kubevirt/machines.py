"""Starts and stops each VirtualMachine's instance as its run strategy says, and reports on it."""

from standins.api import ApiError, Client, Json, dig
from standins.control import Again, Key
from standins.kubevirt.disks import CDI, is_filled, path_of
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
    starts = vmi is None and (run_strategy(vm) in ("Always", "RerunOnFailure", "Once") or is_asked(vm, "Start"))
    if starts:
        try:
            vmi = start(client, vm) if make_disks(client, vm) else None
        except Obstacle as obstacle:
            failure = [condition("Failure", True, obstacle.reason, str(obstacle))]
    elif vmi and not is_deleted(vmi) and must_stop(vm, vmi):
        client.delete(vmi_path(key), vmi["metadata"]["uid"])
    unfilled = [] if is_deleted(vm) or phase_of(vmi or {}) == "Running" else unfilled_disks(client, vm)
    write_status(client, f"{vm_path(key)}/status", vm, status(vm, vmi, failure, unfilled))
    if unfilled or (starts and vmi is None):
        raise Again


def is_asked(vm: Json, action: str) -> bool:
    """Whether `virtctl start` or `stop` has left this request on a Manual VM."""
    requests = dig(vm, "status").get("stateChangeRequests", [])
    return run_strategy(vm) == "Manual" and any(each["action"] == action for each in requests)


def make_disks(client: Client, vm: Json) -> bool:
    """Creates the VM's own DataVolumes, and returns whether all are filled."""
    namespace, found = Key.of(vm).namespace, []
    for template in vm["spec"].get("dataVolumeTemplates", []):
        found.append(client.find(path_of(Key(namespace, template["metadata"]["name"]))))
        if found[-1] is None:
            authorize_clone(client, namespace, dig(template, "spec", "sourceRef").get("namespace", namespace))
            metadata = template["metadata"] | {"ownerReferences": controlled_by(vm)}
            volume = {"apiVersion": CDI.removeprefix("/apis/"), "kind": "DataVolume", "metadata": metadata}
            client.create(f"{CDI}/namespaces/{namespace}/datavolumes", volume | {"spec": template["spec"]})
    return all(map(is_filled, found))


def authorize_clone(client: Client, namespace: str, source: str) -> None:
    user = f"system:serviceaccount:{namespace}:default"
    right = {"verb": "create", "group": "cdi.kubevirt.io", "resource": "datavolumes", "subresource": "source"}
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
    review = {"spec": {"user": user, "groups": groups, "resourceAttributes": right | {"namespace": source}}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    if source != namespace and not client.create(reviews, review)["status"]["allowed"]:
        cause = f"User {user} has insufficient permissions in clone source namespace {source}"
        raise Obstacle("FailedCreate", f"Failure while starting VMI: not authorized to create DataVolume: {cause}")


def unfilled_disks(client: Client, vm: Json) -> list[Json]:
    volumes = vm["spec"]["template"]["spec"].get("volumes", [])
    keys = [Key(Key.of(vm).namespace, each["dataVolume"]["name"]) for each in volumes if "dataVolume" in each]
    return [volume for key in keys if (volume := client.find(path_of(key))) and not is_filled(volume)]


def run_strategy(vm: Json) -> str:
    return str(vm["spec"].get("runStrategy") or ("Always" if vm["spec"].get("running") else "Halted"))


def must_stop(vm: Json, vmi: Json) -> bool:
    """An instance that has ended is removed only to make way for the next."""
    strategy = run_strategy(vm)
    restarts = (strategy == "Always" and has_ended(vmi)) or (strategy == "RerunOnFailure" and phase_of(vmi) == "Failed")
    return is_deleted(vm) or strategy == "Halted" or restarts or is_asked(vm, "Stop")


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


def status(vm: Json, vmi: Json | None, failure: list[Json], unfilled: list[Json]) -> Json:
    absent = condition("Ready", False, "VMINotExists", "VMI does not exist")
    unreported = condition("Ready", False, "VMIConditionMissing", "VMI is missing the Ready condition")
    conditions = dig(vmi, "status").get("conditions") or [unreported if vmi else absent]
    ready = vmi is not None and find_condition(vmi, "Ready").get("status") == "True"
    # KubeVirt leaves a false field out.
    flags = {name: True for name, holds in (("created", vmi is not None), ("ready", ready)) if holds}
    is_pending = is_asked(vm, "Start" if vmi is None else "Stop")
    requests = {"stateChangeRequests": vm["status"]["stateChangeRequests"]} if is_pending else {}
    return (
        flags
        | requests
        | {
            "printableStatus": printable_status(vm, vmi, unfilled),
            "runStrategy": run_strategy(vm),
            "conditions": conditions + failure,
        }
    )


def printable_status(vm: Json, vmi: Json | None, unfilled: list[Json]) -> str:
    if is_deleted(vm):
        return "Terminating"
    if unfilled and find_condition(vmi or {}, "Synchronized").get("reason") != "FailedPvcNotFound":
        has_error = any(find_condition(volume, "Running").get("reason") == "Error" for volume in unfilled)
        return "DataVolumeError" if has_error else "Provisioning"
    if vmi is None or has_ended(vmi):
        return "Stopped"
    if is_deleted(vmi) or must_stop(vm, vmi):
        return "Stopping"
    if phase_of(vmi) == "Running":
        return "Running"
    reasons = [each.get("reason") for each in dig(vmi, "status").get("conditions", [])]
    return next((printable for reason, printable in STUCK.items() if reason in reasons), "Starting")
