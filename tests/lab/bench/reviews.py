"""What one mutating review costs a server, with no API server in between."""

import json
import statistics
import time
from pathlib import Path

from bench import PEERS, load
from bench.servers import Server, Servers
from bench.table import Table
from drive import IMAGE, apply, await_pools, cpu_seconds, memory_mib, ours
from standins.api import Client, Json

SECONDS = 5
CONNECTIONS = 16
DEFAULTS = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


def review() -> Json:
    """The peers' own review if it is there, which a real API server sent; else a smaller one."""
    if (PEERS / "review.json").exists():
        sent: Json = json.loads((PEERS / "review.json").read_text())
        return sent
    pod = {"metadata": {"generateName": "p-"}, "spec": {"containers": [{"name": "main", "image": IMAGE}]}}
    request = {"uid": "1", "operation": "CREATE", "resource": {"resource": "pods"}, "namespace": "reviews"}
    return {"request": {**request, "userInfo": {"username": "bench"}, "object": pod}}


def cost(server: Server, sent: Json) -> tuple[float, float]:
    """Milliseconds of CPU for a review, and reviews a second."""
    before = cpu_seconds(server.pid)
    done = load.post(server.url, sent, CONNECTIONS, SECONDS)
    return (cpu_seconds(server.pid) - before) * 1000 / done.count, done.per_second


def report(_: Client, samples: int) -> None:
    sent = review()
    apply(ours("Pool", sent["request"]["namespace"], {"limits": {"nodes": 20}, "defaults": DEFAULTS}))
    await_pools(sent["request"]["namespace"])
    with Servers() as servers:
        running = {name: server for name, server in (("ours", servers.replica()), ("OPA", servers.opa())) if server}
        for server in running.values():
            servers.patch(server, sent)
        time.sleep(2)
        idle = {name: memory_mib(Path(f"/proc/{server.pid}")) for name, server in running.items()}
        rounds = [{name: cost(it, sent) for name, it in running.items()} for _ in range(max(samples // 10, 1))]
    cpu, rate = ({name: statistics.median(it[name][part] for it in rounds) for name in running} for part in (0, 1))
    table = Table("One mutating review")
    for work, unit, found in (("CPU", " ms", cpu), ("A second", "", rate), ("Memory before the load", " MiB", idle)):
        table.row(work, unit, found["ours"], {"OPA": found.get("OPA")})
