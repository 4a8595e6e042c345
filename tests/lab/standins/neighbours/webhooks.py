"""Serves admission webhooks on loopback, and registers them."""

import base64
import copy
import json
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from standins.api import Client, Json

GROUP_VERSION = "admissionregistration.k8s.io/v1"
NEW_PODS = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}


class Refusal(Exception):
    """Denies the request, with this message."""


@dataclass(frozen=True)
class Hook:
    """A configuration with one webhook. The API server calls them in the order of their names; ours is `nodepool`."""

    name: str
    # Given the object, which it changes in place, and the whole request.
    review: Callable[[Json, Json], None]
    # The webhook's selectors, and whatever else differs from the defaults.
    settings: Json = field(default_factory=dict)
    kind: str = "Mutating"


def labelled(key: str, value: str) -> Json:
    """A selector for one label."""
    return {"matchLabels": {key: value}}


def annotations(item: Json) -> Json:
    """An object's annotations, to read or to change."""
    found: Json = item["metadata"].setdefault("annotations", {})
    return found


def labels(item: Json) -> Json:
    """An object's labels, to read or to change."""
    found: Json = item["metadata"].setdefault("labels", {})
    return found


def containers(pod: Json) -> list[Json]:
    """Init containers and the others."""
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def answer(hook: Hook, request: Json) -> Json:
    before, after = request["object"], copy.deepcopy(request["object"])
    try:
        hook.review(after, request)
    except Refusal as refusal:
        return {"allowed": False, "status": {"code": 403, "reason": "Forbidden", "message": str(refusal)}}
    patch = [{"op": "add", "path": f"/{part}", "value": after[part]} for part in after if after[part] != before[part]]
    if not patch or hook.kind != "Mutating":
        return {"allowed": True}
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}


def register(client: Client, hook: Hook, url: str, authority: bytes) -> None:
    webhook = {
        "name": f"{hook.name}.lab.test",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": f"{url}/{hook.name}", "caBundle": base64.b64encode(authority).decode()},
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "rules": [NEW_PODS],
    }
    collection = f"/apis/{GROUP_VERSION}/{hook.kind.lower()}webhookconfigurations"
    client.create(
        collection,
        {
            "metadata": {"name": hook.name, "labels": {"lab.test/neighbour": "true"}},
            "webhooks": [webhook | hook.settings],
        },
    )


def serve(client: Client, pki: Path, hooks: list[Hook]) -> None:
    by_path = {f"/{hook.name}": hook for hook in hooks}
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # The API server's certificate names the loopback address too.
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            response = answer(by_path[self.path.partition("?")[0]], request) | {"uid": request["uid"]}
            body = json.dumps(review | {"response": response}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = socket.SOMAXCONN

    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        for hook in hooks:
            register(client, hook, f"https://127.0.0.1:{server.server_port}", (pki / "ca.crt").read_bytes())
        server.serve_forever()
