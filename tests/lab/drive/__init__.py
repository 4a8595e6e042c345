"""What the chaos run and the benchmarks need to act on a lab from inside `lab run`."""

import json
import os
import re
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


def pid_of(name: str) -> int:
    """Of one of the lab's own processes."""
    return int((lab_dir() / "pids" / name).read_text().split()[0])


def memory_mib(process: Path, field: str = "VmRSS") -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", (process / "status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def task(container: str) -> Path:
    """The /proc folder of a container's process. The lab's processes have a /proc of their own."""
    (pid,) = (line.split()[1] for line in call("ctr", "tasks", "list").splitlines() if line.startswith(container))
    return Path(f"/proc/{pid_of('namespaces')}/root/proc/{pid}")


def container_of(pod: Json) -> str:
    (status,) = pod["status"]["containerStatuses"]
    return str(status["containerID"]).removeprefix("containerd://") if status["ready"] else ""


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


def await_pools(*names: str) -> None:
    call("kubectl", "wait", "--for=condition=Ready", "--timeout=5m", *(f"pool/{name}" for name in names))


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
