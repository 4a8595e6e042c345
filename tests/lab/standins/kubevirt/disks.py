"""CDI, which gives each DataVolume a claim and fills it. Here nothing is filled, and the claim is never bound."""

import time

from standins.api import Client, Json, dig
from standins.control import Cache, Key, WorkQueue
from standins.kubevirt.objects import GUEST_IMAGE, condition, controlled_by, is_deleted, write_status

CDI = "/apis/cdi.kubevirt.io/v1beta1"
# The storage class for which CDI has no profile, and so knows no access mode.
UNKNOWN_CLASS = "local-path"
# As on a busy cluster, a VM is started before its claim is there.
DELAY_SECONDS = 2


def path_of(key: Key) -> str:
    return f"{CDI}/namespaces/{key.namespace}/datavolumes/{key.name}"


def is_filled(volume: Json | None) -> bool:
    return dig(volume, "status").get("phase") == "Succeeded"


def start(client: Client) -> None:
    queue = WorkQueue(lambda key: reconcile(client, key))
    Cache(client, f"{CDI}/datavolumes", lambda volume: queue.add(Key.of(volume)))
    queue.start(4)


def reconcile(client: Client, key: Key) -> None:
    volume = client.find(path_of(key))
    if volume is None or is_deleted(volume) or "status" in volume:
        return
    storage = volume["spec"]["storage"]
    if storage.get("storageClassName") == UNKNOWN_CLASS and "accessModes" not in storage:
        message = f"no accessMode specified in StorageProfile {UNKNOWN_CLASS}"
        status = {"conditions": [condition("Bound", False, "ErrClaimNotValid", message)]}
    else:
        claims = f"/api/v1/namespaces/{key.namespace}/persistentvolumeclaims"
        if client.find(f"{claims}/{key.name}") is None:
            time.sleep(DELAY_SECONDS)
            client.create(claims, claim_for(volume))
        status = outcome(client, volume)
    write_status(client, f"{path_of(key)}/status", volume, status)


def claim_for(volume: Json) -> Json:
    defaults = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {
        "name": volume["metadata"]["name"],
        "labels": dig(volume, "metadata", "labels"),
        "ownerReferences": controlled_by(volume),
    }
    return {"metadata": metadata, "spec": defaults | volume["spec"]["storage"]}


def outcome(client: Client, volume: Json) -> Json:
    registry, error = dig(volume, "spec", "source", "registry"), ""
    if registry and registry["url"] != f"docker://{GUEST_IMAGE}":
        error = f"Unable to process data: {registry['url']}: manifest unknown"
    elif "secretRef" in registry:
        secret = client.find(f"/api/v1/namespaces/{Key.of(volume).namespace}/secrets/{registry['secretRef']}")
        if not {"accessKeyId", "secretKey"} <= dig(secret, "data").keys():
            error = f"couldn't find the keys accessKeyId and secretKey in Secret {registry['secretRef']}"
    if error:
        return {"phase": "ImportInProgress", "conditions": [condition("Running", False, "Error", error)]}
    return {"phase": "Succeeded", "conditions": [condition("Ready", True)]}
