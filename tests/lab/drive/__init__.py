"""What the chaos run and the benchmarks need to act on a lab from inside `lab run`."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from standins.api import Client, Json

IMAGE = "localhost/busybox:lab"
SYSTEM = "nodepool-system"
POOLS = "/apis/nodepool.dev/v1alpha1/pools"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases/nodepool-keeper"
REPLICAS = f"/api/v1/namespaces/{SYSTEM}/pods?labelSelector=app.kubernetes.io/name=nodepool-webhook"


def lab_dir() -> Path:
    if "NODEPOOL_LAB_DIR" not in os.environ:
        sys.exit("this runs only in the lab, through `tests/lab/lab run`")
    return Path(os.environ["NODEPOOL_LAB_DIR"])


def call(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    """Runs a command that must succeed, and returns its output."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False, timeout=600, cwd=cwd)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout.strip()


def admin() -> Client:
    path = lab_dir() / "admin.json"
    path.touch(0o600)
    path.write_text(call("kubectl", "config", "view", "--raw", "--minify", "-o", "json"))
    return Client(path)


def apply(*objects: Json) -> None:
    call("kubectl", "apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def ours(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": "nodepool.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def until(what: str, holds: Callable[[], object], seconds: float = 180, every: float = 0.1) -> float:
    """Waits for a condition, through errors, and returns how long it took."""
    start, last = time.monotonic(), ""
    while time.monotonic() - start < seconds:
        try:
            if holds():
                return time.monotonic() - start
        except Exception as error:  # The API server may be down on purpose
            last = f": {error}"
        time.sleep(every)
    raise TimeoutError(f"waited {seconds} s in vain for {what}{last}")
