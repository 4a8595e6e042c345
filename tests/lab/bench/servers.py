"""Webhooks that run as processes on loopback, for as long as a benchmark needs them."""

import base64
import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

from bench import PEERS
from drive import call, lab_dir, until
from standins.api import Json

HAPROXY = """
global
  maxconn 1000
defaults
  mode http
  timeout client 2m
frontend webhook
  bind 127.0.0.1:%d ssl crt %s alpn http/1.1
  option http-buffer-request
  http-request set-var(txn.uid) req.body,json_query('$.request.uid')
  http-request return status 200 content-type application/json lf-file %s
"""


@dataclass
class Server:
    pid: int
    port: int
    path: str
    health_port: int = 0

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}{self.path}"

    def is_ready(self) -> bool:
        connection = HTTPConnection("127.0.0.1", self.health_port)
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Servers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._certificate, self._key = self._folder / "tls.crt", self._folder / "tls.key"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(self._key)]
        names = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
        call("openssl", "req", "-x509", *key, *names, "-out", self._certificate)
        self.ca_bundle = base64.b64encode(self._certificate.read_bytes()).decode()

    def replica(self) -> Server:
        """One more of ours, which is not the keeper."""
        port, health_port = free_port(), free_port()
        listen = ["--listen", f"127.0.0.1:{port}", "--health-listen", f"127.0.0.1:{health_port}"]
        server = self._start([lab_dir() / "nodepool-webhook", *listen, "--tls-dir", self._folder], port, "/mutate")
        server.health_port = health_port
        return server

    def opa(self) -> Server | None:
        if not shutil.which("opa") or not (PEERS / "opa.rego").exists():
            return None
        port = free_port()
        run = ["opa", "run", "--server", "--skip-version-check", "--log-level", "error", "--addr", f"127.0.0.1:{port}"]
        tls = ["--tls-cert-file", str(self._certificate), "--tls-private-key-file", str(self._key)]
        return self._start([*run, *tls, PEERS / "opa.rego", PEERS / "opa-data.json"], port, "/")

    def constant(self, patch: str = "") -> Server | None:
        """HAProxy, which allows everything, with one patch in base64 or with none."""
        if not shutil.which("haproxy"):
            return None
        port = free_port()
        pair, answer, config = (self._folder / f"{port}.{name}" for name in ("pem", "json", "cfg"))
        pair.write_text(self._certificate.read_text() + self._key.read_text())
        response = {"uid": "%[var(txn.uid)]", "allowed": True}
        response |= {"patchType": "JSONPatch", "patch": patch} if patch else {}
        envelope = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        answer.write_text(json.dumps({**envelope, "response": response}))
        config.write_text(HAPROXY % (port, pair, answer))
        return self._start(["haproxy", "-db", "-f", config], port, "/")

    def patch(self, server: Server, review: Json) -> str:
        """Waits until the server answers with a patch, and returns it."""

        def ask() -> str:
            tls = ssl.create_default_context(cafile=self._certificate)
            connection = HTTPSConnection("127.0.0.1", server.port, context=tls)
            connection.request("POST", server.path, json.dumps(review), {"Content-Type": "application/json"})
            return str(json.load(connection.getresponse())["response"]["patch"])

        until("the server to answer with a patch", ask, 60)
        return ask()

    def _start(self, command: list[str | Path], port: int, path: str) -> Server:
        # Go's HTTP/2 is switched off, so that all speak the same protocol. Our allocator is set as in the Deployment.
        environment = os.environ | {"GODEBUG": "http2server=0", "MIMALLOC_PURGE_DELAY": "0"}
        process = self.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment))
        self.callback(process.kill)
        until(f"{command[0]} to listen", lambda: socket.create_connection(("127.0.0.1", port)), 60)
        return Server(process.pid, port, path)
