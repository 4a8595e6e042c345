"""OpenShift's Multiarch Tuning Operator: a webhook gates each pod, and a controller says where it may run."""

from standins.api import Client, Json
from standins.neighbours.webhooks import Hook, labels

GATE = "multiarch.openshift.io/scheduling-gate"
ACCOUNT = "system:serviceaccount:openshift-multiarch-tuning-operator:pod-placement-controller"
# On a namespace: `enabled`, or `stalled` for a controller that has not got round to its pods.
SCOPE = "lab.test/multiarch"


def add_gate(pod: Json, _request: Json) -> None:
    if not pod["spec"].get("nodeName") and {"name": GATE} not in pod["spec"].get("schedulingGates", []):
        pod["spec"].setdefault("schedulingGates", []).append({"name": GATE})
        labels(pod)[GATE] = "gated"


def place(client: Client, path: str, pod: Json) -> None:
    spec = pod["spec"]
    if {"name": GATE} not in spec.get("schedulingGates", []):
        return
    spec["schedulingGates"].remove({"name": GATE})
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]})
    for term in required["nodeSelectorTerms"]:
        architectures = {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]}
        term.setdefault("matchExpressions", []).append(architectures)
    labels(pod).update({GATE: "removed", "multiarch.openshift.io/node-affinity": "set"})
    client.replace(path, pod)


HOOK = Hook(
    "pod-placement-mutating-webhook-configuration",
    add_gate,
    {"namespaceSelector": {"matchExpressions": [{"key": SCOPE, "operator": "Exists"}]}},
)
