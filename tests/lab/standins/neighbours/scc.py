"""OpenShift's security context constraints: anyuid, restricted-v2 and privileged.

A pod gets the defaults of the first constraint that its creator or its ServiceAccount may `use` and that it then meets.
The real thing is part of the API server, so it runs before every webhook, again if one changed the pod, and once more
to check that nothing is left to default.
"""

import copy
from collections.abc import Callable, Iterator, Sequence

from standins.api import Client, Json, dig
from standins.neighbours.webhooks import Hook, Refusal, annotations, containers, labelled

CHOSEN = "openshift.io/scc"
REQUIRED = "openshift.io/required-scc"
# OpenShift gives each namespace a range and a level of its own.
USERS = range(1000660000, 1000670000)
LEVEL = "s0:c26,c5"
VOLUMES = {"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "persistentVolumeClaim", "projected", "secret"}


def unprivileged(pod: Json, dropped: str, may_add: set[str]) -> Iterator[str]:
    """What anyuid and restricted-v2 share. Like them, it sets defaults and yields what is still wrong."""
    spec = pod["spec"]
    spec.setdefault("securityContext", {}).setdefault("seLinuxOptions", {"level": LEVEL})
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(field):
            yield f".spec.securityContext.{field}: Invalid value: true: not allowed to be used"
    for index, volume in enumerate(spec.get("volumes", [])):
        for kind in volume.keys() - VOLUMES - {"name"}:
            yield f'spec.volumes[{index}]: Invalid value: "{kind}": {kind} volumes are not allowed to be used'
    for index, container in enumerate(containers(pod)):
        security = container.setdefault("securityContext", {})
        capabilities = security.setdefault("capabilities", {})
        capabilities["drop"] = sorted({dropped, *capabilities.get("drop", [])})
        if security.get("privileged"):
            yield f".containers[{index}].privileged: Invalid value: true: Privileged containers are not allowed"
        for added in set(capabilities.get("add", [])) - may_add:
            yield f'.containers[{index}].capabilities.add: Invalid value: "{added}": capability may not be added'


def anyuid(pod: Json) -> Iterator[str]:
    yield from unprivileged(pod, "MKNOD", set())
    if any("seccompProfile" in each["securityContext"] for each in [pod["spec"], *containers(pod)]):
        yield "seccomp may not be set"


def restricted(pod: Json) -> Iterator[str]:
    yield from unprivileged(pod, "ALL", {"NET_BIND_SERVICE"})
    shared = pod["spec"]["securityContext"]
    shared.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    if (group := shared.setdefault("fsGroup", USERS[0])) != USERS[0]:
        yield f".spec.securityContext.fsGroup: Invalid value: [{group}]: {group} is not an allowed group"
    for index, container in enumerate(containers(pod)):
        security, path = container["securityContext"], f".containers[{index}]"
        if "runAsUser" not in shared:
            security.setdefault("runAsUser", USERS[0])
        if "runAsNonRoot" not in shared:
            security.setdefault("runAsNonRoot", True)
        if (user := (shared | security)["runAsUser"]) not in USERS:
            yield f"{path}.runAsUser: Invalid value: {user}: must be in the ranges: [{USERS[0]}, {USERS[-1]}]"
        if security.setdefault("allowPrivilegeEscalation", False):
            yield f"{path}.allowPrivilegeEscalation: Invalid value: true: Allowing privilege escalation is not allowed"


# By priority, and then the strictest first.
CONSTRAINTS: dict[str, Callable[[Json], Iterator[str]]] = {
    "anyuid": anyuid,
    "restricted-v2": restricted,
    "privileged": lambda _pod: iter(()),
}


class Admission:
    def __init__(self, client: Client) -> None:
        self._client = client

    def mutate(self, pod: Json, request: Json) -> None:
        name, defaulted = self._choose(pod, request, may_change=True)
        pod["spec"] = defaulted["spec"]
        annotations(pod)[CHOSEN] = name

    def validate(self, pod: Json, request: Json) -> None:
        self._choose(pod, request, may_change=False)

    def _choose(self, pod: Json, request: Json, may_change: bool) -> tuple[str, Json]:
        required, errors = dig(pod, "metadata", "annotations").get(REQUIRED), []
        for name, constraint in CONSTRAINTS.items():
            if required not in (None, name):
                continue
            if not self._may_use(name, pod, request):
                errors.append(f'provider "{name}": Forbidden: not usable by user or serviceaccount')
                continue
            defaulted = copy.deepcopy(pod)
            faults = [f"provider {name}: {fault}" for fault in constraint(defaulted)]
            if not faults and (may_change or defaulted == pod):
                return name, defaulted
            errors += faults
        raise Refusal(f"unable to validate against any security context constraint: [{', '.join(errors)}]")

    def _may_use(self, name: str, pod: Json, request: Json) -> bool:
        namespace, creator = request["namespace"], request["userInfo"]
        account = {
            "user": f"system:serviceaccount:{namespace}:{pod['spec'].get('serviceAccountName', 'default')}",
            "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
        }
        use = {"verb": "use", "group": "security.openshift.io", "resource": "securitycontextconstraints"}
        question = {"resourceAttributes": use | {"namespace": namespace, "name": name}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return name == "restricted-v2" or any(
            self._client.create(reviews, {"spec": question | who})["status"]["allowed"]
            for who in ({"user": creator["username"], "groups": creator.get("groups", [])}, account)
        )


def hooks(client: Client, namespaces: Sequence[str]) -> Iterator[Hook]:
    """For the namespaces that carry the label, and for those named."""
    admission = Admission(client)
    selectors = {"labelled": labelled("lab.test/scc", "enabled")}
    if namespaces:
        named = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        selectors["named"] = {"matchExpressions": [named]}
    for scope, selector in selectors.items():
        settings = {"namespaceSelector": selector}
        yield Hook(f"0-scc-defaults-{scope}", admission.mutate, settings | {"reinvocationPolicy": "IfNeeded"})
        yield Hook(f"0-scc-check-{scope}", admission.validate, settings, "Validating")
