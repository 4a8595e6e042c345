"""The sidecar injectors of Istio and Linkerd.

Both are as installed with their CNI plugins, so the init container needs no privilege, and both hold the application
until the proxy runs, which puts the proxy first. Neither is called a second time. The containers are busybox, and ask
for next to nothing so that many fit the lab's node.
"""

import json

from standins.api import Json, dig
from standins.neighbours import scc
from standins.neighbours.webhooks import Hook, annotations, containers, labelled, labels

IMAGE = "localhost/busybox:lab"
# The lab's launchers must end when their guest does.
NOT_A_LAUNCHER = {"key": "kubevirt.io", "operator": "NotIn", "values": ["virt-launcher"]}


def container(pod: Json, name: str, user: int, **fields: object) -> Json:
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
        "runAsNonRoot": True,
        # On OpenShift they take the last user of the namespace's range.
        "runAsUser": scc.USERS[-1] if scc.CHOSEN in annotations(pod) else user,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    resources = {"requests": {"cpu": "1m", "memory": "1Mi"}}
    return {"name": name, "image": IMAGE, "securityContext": security, "resources": resources, **fields}


def inject(pod: Json, init: Json, proxy: Json, volume: str, mount: str) -> None:
    spec = pod["spec"]
    proxy["volumeMounts"] = [{"name": volume, "mountPath": mount}]
    spec["containers"].insert(0, proxy)
    spec.setdefault("initContainers", []).insert(0, init | {"command": ["true"]})
    spec.setdefault("volumes", []).append({"name": volume, "emptyDir": {"medium": "Memory"}})


def is_exempt(pod: Json, proxy: str) -> bool:
    return bool(pod["spec"].get("hostNetwork")) or any(each["name"] == proxy for each in containers(pod))


def own_name(variable: str) -> Json:
    return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}


def istio(pod: Json, _request: Json) -> None:
    if is_exempt(pod, "istio-proxy") or annotations(pod).get("sidecar.istio.io/inject") == "false":
        return
    applications = [each["name"] for each in pod["spec"]["containers"]]
    # A pod that no controller owns is its own workload, so its name gets into its spec.
    workload = pod["metadata"].get("name") or pod["metadata"].get("generateName", "").rstrip("-")
    variables = [
        own_name("POD_NAME"),
        {"name": "ISTIO_META_APP_CONTAINERS", "value": ",".join(applications)},
        {"name": "ISTIO_META_WORKLOAD_NAME", "value": workload},
    ]
    init, proxy = container(pod, "istio-validation", 1337), container(pod, "istio-proxy", 1337, env=variables)
    inject(pod, init, proxy, "istio-envoy", "/etc/istio/proxy")
    status = {"initContainers": [init["name"]], "containers": [proxy["name"]], "volumes": ["istio-envoy"]}
    annotations(pod)["sidecar.istio.io/status"] = json.dumps(status)
    annotations(pod).setdefault("kubectl.kubernetes.io/default-container", applications[0])
    labels(pod)["security.istio.io/tlsMode"] = "istio"


def linkerd(pod: Json, request: Json) -> None:
    if is_exempt(pod, "linkerd-proxy") or dig(pod, "metadata", "annotations").get("linkerd.io/inject") == "disabled":
        return
    init = container(pod, "linkerd-network-validator", 65534)
    proxy = container(pod, "linkerd-proxy", 2102, env=[own_name("_pod_name")])
    inject(pod, init, proxy, "linkerd-identity-end-entity", "/var/run/linkerd/identity/end-entity")
    annotations(pod)["linkerd.io/created-by"] = "linkerd/proxy-injector stand-in"
    labels(pod)["linkerd.io/workload-ns"] = request["namespace"]


NOT_OPTED_OUT = {"key": "sidecar.istio.io/inject", "operator": "NotIn", "values": ["false"]}
HOOKS = [
    Hook(
        "istio-sidecar-injector",
        istio,
        {
            "namespaceSelector": labelled("istio-injection", "enabled"),
            "objectSelector": {"matchExpressions": [NOT_OPTED_OUT, NOT_A_LAUNCHER]},
        },
    ),
    # Linkerd's own name for it sorts before ours. This one stands for the injectors that come after.
    Hook(
        "proxy-injector-linkerd",
        linkerd,
        {
            "namespaceSelector": labelled("linkerd.io/inject", "enabled"),
            "objectSelector": {"matchExpressions": [NOT_A_LAUNCHER]},
        },
    ),
]
