"""What VMs and VMIs have in common: paths, owners, finalizers and conditions."""

from standins.api import Client, Json, dig, now
from standins.control import Key

API = "/apis/kubevirt.io/v1"
GUEST_IMAGE = "localhost/guest:lab"


class Obstacle(Exception):
    """Why a VM or a VMI cannot start yet, with the reason that KubeVirt gives it."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def vm_path(key: Key) -> str:
    return f"{API}/namespaces/{key.namespace}/virtualmachines/{key.name}"


def vmi_path(key: Key) -> str:
    return f"{API}/namespaces/{key.namespace}/virtualmachineinstances/{key.name}"


def is_deleted(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def phase_of(item: Json) -> str:
    return str(dig(item, "status").get("phase", ""))


def has_ended(item: Json) -> bool:
    return phase_of(item) in ("Succeeded", "Failed")


def controlled_by(owner: Json) -> list[Json]:
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }
    return [reference | {"controller": True, "blockOwnerDeletion": True}]


def is_owned(item: Json, owner: Json) -> bool:
    return any(each["uid"] == owner["metadata"]["uid"] for each in item["metadata"].get("ownerReferences", []))


def set_finalizer(client: Client, path: str, item: Json, finalizer: str, present: bool) -> Json:
    finalizers = item["metadata"].get("finalizers", [])
    if (finalizer in finalizers) == present:
        return item
    finalizers = [*finalizers, finalizer] if present else [each for each in finalizers if each != finalizer]
    unchanged = {"resourceVersion": item["metadata"]["resourceVersion"]}
    return client.patch(path, {"metadata": unchanged | {"finalizers": finalizers}})


def condition(kind: str, holds: bool, reason: str = "", message: str = "") -> Json:
    return {"type": kind, "status": str(holds)} | ({"reason": reason, "message": message} if reason else {})


def find_condition(item: Json, kind: str) -> Json:
    conditions: list[Json] = dig(item, "status").get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def write_status(client: Client, path: str, item: Json, status: Json) -> None:
    """Writes only a change, and dates each condition by when its status or its reason last changed."""
    dated = []
    for new in status["conditions"]:
        old = find_condition(item, new["type"])
        is_same = all(old.get(field) == new.get(field) for field in ("status", "reason"))
        since = old.get("lastTransitionTime") if is_same else None
        dated.append(new | {"lastTransitionTime": since or now()})
    status = status | {"conditions": dated}
    if status != item.get("status"):
        client.replace(path, item | {"status": status})
