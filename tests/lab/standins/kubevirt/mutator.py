"""The defaults that virt-api gives a VirtualMachine."""

import uuid

from standins.api import Json
from standins.neighbours.webhooks import Hook


def set_defaults(vm: Json, request: Json) -> None:
    if "deletionTimestamp" in vm["metadata"]:
        return
    template = vm["spec"]["template"]
    template["spec"].setdefault("architecture", "amd64")
    domain = template["spec"]["domain"]
    domain.setdefault("machine", {"type": "q35"})
    domain.setdefault("resources", {})
    if request["operation"] == "CREATE":
        for field in ("uuid", "serial"):
            domain.setdefault("firmware", {}).setdefault(field, str(uuid.uuid4()))
        annotations = template.setdefault("metadata", {}).setdefault("annotations", {})
        annotations.setdefault("kubevirt.io/pci-topology-version", "v3")


RULE = {
    "apiGroups": ["kubevirt.io"],
    "apiVersions": ["v1"],
    "resources": ["virtualmachines"],
    "operations": ["CREATE", "UPDATE"],
}
HOOK = Hook("virt-api-mutator", set_defaults, {"rules": [RULE]})
