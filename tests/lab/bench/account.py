"""An ordinary user, for the benchmarks that call the API server themselves."""

import json

from drive import apply, call, lab_dir
from standins.api import Client, Json

SUBJECT = {"kind": "ServiceAccount", "namespace": "default", "name": "bench"}
RBAC = "rbac.authorization.k8s.io"


def binding(namespace: str, name: str, kind: str, role: str, subject: Json = SUBJECT) -> Json:
    reference = {"apiGroup": RBAC, "kind": kind, "name": role}
    head = {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": {"name": name, "namespace": namespace}}
    return {**head, "roleRef": reference, "subjects": [subject]}


class Account:
    def __init__(self, name: str = SUBJECT["name"]) -> None:
        self._name = name
        apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}})
        self.token = call("kubectl", "create", "token", name, "--namespace", "default", "--duration", "2h")
        config = json.loads(call("kubectl", "config", "view", "--raw", "--minify", "-o", "json"))
        self.server: str = config["clusters"][0]["cluster"]["server"]
        config["users"][0]["user"] = {"token": self.token}
        path = lab_dir() / f"{name}.json"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        self.api = Client(path)

    def namespace(self, name: str, role: str = "edit") -> None:
        """Makes one with no pool, or joins it, with a role."""
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        apply(namespace, binding(name, self._name, "ClusterRole", role, {**SUBJECT, "name": self._name}))
        call("kubectl", "wait", "--for=create", "serviceaccount/default", "--namespace", name)


def ask(label: str, name: str) -> Json:
    """The pod that the plugin would create."""
    place = {"request-id": name, "request-index": "0", "request-size": "1"}
    labels = {"nodepool.dev/label": label, "nodepool.dev/request": name}
    metadata = {"name": name, "labels": labels, "annotations": {f"nodepool.dev/{key}": it for key, it in place.items()}}
    return {"metadata": metadata, "spec": {"containers": [{"name": label}]}}
