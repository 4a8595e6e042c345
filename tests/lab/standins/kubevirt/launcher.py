"""The launcher pod: KubeVirt's metadata around a privileged container in which the guest's systemd runs."""

import base64

from standins.api import Json, dig
from standins.kubevirt.objects import controlled_by

CREATED_BY = "kubevirt.io/created-by"
PLACEMENT = ("affinity", "nodeSelector", "priorityClassName", "schedulerName", "subdomain", "tolerations")
# Whatever the VM's size, so that many guests fit a small machine. There is no limit for a guest to run into.
REQUESTS = {"cpu": "50m", "memory": "64Mi"}


def launcher_pod(vmi: Json, guest_root: str) -> Json:
    name, spec = vmi["metadata"]["name"], vmi["spec"]
    hostname = spec.get("hostname") or name.split(".")[0][:63]
    labels = {
        "kubevirt.io": "virt-launcher",
        CREATED_BY: vmi["metadata"]["uid"],
        "vmi.kubevirt.io/id": name[:63],
        "vm.kubevirt.io/name": hostname,
    }
    annotations = {"kubevirt.io/domain": name, "kubectl.kubernetes.io/default-container": "compute"}
    volumes = [
        {"name": "lower", "hostPath": {"path": guest_root, "type": "Directory"}},
        {"name": "disk", "emptyDir": {}},
    ]
    if secret := dig(cloud_init(spec), "secretRef").get("name"):
        volumes.append({"name": "seed", "secret": {"secretName": secret}})
    return {
        "metadata": {
            "generateName": f"virt-launcher-{name}-",
            "labels": dig(vmi, "metadata", "labels") | labels,
            "annotations": dig(vmi, "metadata", "annotations") | annotations,
            "ownerReferences": controlled_by(vmi),
        },
        "spec": {
            **{field: spec[field] for field in PLACEMENT if field in spec},
            "hostname": hostname,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "containers": [compute(spec, volumes)],
            "volumes": volumes,
        },
    }


def compute(spec: Json, volumes: list[Json]) -> Json:
    probe, source = dig(spec, "readinessProbe"), cloud_init(spec)
    inline = source.get("userDataBase64") or base64.b64encode(source.get("userData", "").encode()).decode()
    return {
        "name": "compute",
        "image": "localhost/busybox:lab",
        "imagePullPolicy": "Never",
        "command": ["/bin/sh", "/lower/usr/lib/guest/assemble"],
        "env": [{"name": "USER_DATA_BASE64", "value": inline}],
        "resources": {"requests": REQUESTS},
        "securityContext": {"privileged": True},
        "readinessProbe": probe if "tcpSocket" in probe or "httpGet" in probe else None,
        "volumeMounts": [
            {"name": each["name"], "mountPath": f"/{each['name']}", "readOnly": "emptyDir" not in each}
            for each in volumes
        ],
    }


def cloud_init(spec: Json) -> Json:
    sources = (dig(each, "cloudInitNoCloud") or dig(each, "cloudInitConfigDrive") for each in spec.get("volumes", []))
    return next(filter(None, sources), {})
