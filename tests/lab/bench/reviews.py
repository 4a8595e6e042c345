"""What one mutating review costs a server, over TLS and HTTP/1.1 on loopback, under `wrk`."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from dataclasses import dataclass
from http.client import HTTPSConnection
from pathlib import Path

from bench import PEERS
from drive import IMAGE, apply, call, lab_dir, ours, until
from standins.api import Json

SECONDS = 5
CONNECTIONS = 16


@dataclass
class Cost:
    per_second: float
    cpu_ms: float
    idle_mib: float


def review() -> Json:
    """The peers' own review if it is there, which a real API server sent; else a smaller one."""
    if (PEERS / "review.json").exists():
        sent: Json = json.loads((PEERS / "review.json").read_text())
        return sent
    pod = {"metadata": {"generateName": "p-"}, "spec": {"containers": [{"name": "main", "image": IMAGE}]}}
    request = {"uid": "1", "operation": "CREATE", "resource": {"resource": "pods"}, "namespace": "reviews"}
    return {"request": {**request, "userInfo": {"username": "bench"}, "object": pod}}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def load(command: list[str | Path], port: int, path: str, folder: Path) -> Cost:
    body = (folder / "review.json").read_bytes()

    def patches() -> bool:
        connection = HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context(cafile=folder / "tls.crt"))
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        return "patch" in json.load(connection.getresponse())["response"]

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            until("the server to answer with a patch", patches, 60)
            time.sleep(2)
            status = Path(f"/proc/{server.pid}/status").read_text()
            before = cpu_seconds(server.pid)
            options = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(folder / "post.lua")]
            report = call("wrk", *options, f"https://127.0.0.1:{port}{path}")
            spent = cpu_seconds(server.pid) - before
        finally:
            server.kill()
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"some reviews failed:\n{report}")
    count = int(re.findall(r"(\d+) requests in", report)[0])
    return Cost(count / SECONDS, spent * 1000 / count, int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure() -> tuple[Cost, Cost | None]:
    """Ours, from a third replica that runs as a process, and OPA's if it is installed."""
    sent = review()
    defaults = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    apply(ours("Pool", sent["request"]["namespace"], {"limits": {"nodes": 20}, "defaults": defaults}))
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        certificate, key = folder / "tls.crt", folder / "tls.key"
        call(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
        )
        (folder / "review.json").write_text(json.dumps(sent, separators=(",", ":")))
        (folder / "post.lua").write_text(
            'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n'
            f'wrk.body = io.open([[{folder}/review.json]]):read("*a")\n'
        )
        listen = ["--listen", f"127.0.0.1:{port}", "--health-listen", "127.0.0.1:0", "--tls-dir", name]
        mine = load([lab_dir() / "nodepool-webhook", *listen], port, "/mutate", folder)
        if not shutil.which("opa") or not (PEERS / "opa.rego").exists():
            return mine, None
        port = free_port()
        opa: list[str | Path] = ["opa", "run", "--server", "--skip-version-check", "--log-level", "error"]
        opa += ["--addr", f"127.0.0.1:{port}", "--tls-cert-file", certificate, "--tls-private-key-file", key]
        return mine, load([*opa, PEERS / "opa.rego", PEERS / "opa-data.json"], port, "/", folder)
