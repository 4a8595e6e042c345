"""Peak memory beside many foreign pods, and with a queue full of the largest pods. `--samples` scales both."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import meters
from bench.account import SUBJECT, Account, ask
from bench.servers import Servers
from bench.table import heading, line, shown
from drive import IMAGE, apply, await_pools, call, memory_mib, ours, pid_of, until
from standins.api import Client, Json

FOREIGN, QUEUED, LARGE = 20_000, 10_000, 500
# Each fills a queue of the default length.
HOLDERS = 5
POOL = "crowded"
# It is listed last, so that a replica that knows its pod has read all the others.
LATE_POOL = "zz-late"
# Each as large as admission allows, and in as many pieces.
TAGS = json.dumps({f"{number:03x}": "" for number in range(910)}, separators=(",", ":"))
RESOURCES = {f"example.com/device-{number:013}": "1" for number in range(32)}
ID_LENGTH = 8192
PADDING = json.dumps({f"{number:04x}": "" for number in range(20_000)}, separators=(",", ":"))
LISTS = ["list", "list -o wide", "list -o json", "list -o jsonpath={.items[*].id}", "request-list", "quota"]


def foreign(name: str, large: bool) -> Json:
    """A gate of its own spares the scheduler."""
    spec = {"containers": [{"name": "app", "image": IMAGE}], "schedulingGates": [{"name": "example.com/never"}]}
    disguise = {"labels": {"nodepool.dev/sandbox": "x"}, "annotations": {"nodepool.dev/tags": PADDING}}
    return {"metadata": {"name": name, **(disguise if large else {})}, "spec": spec}


def largest(name: str, large: bool) -> Json:
    pod = ask("small", name)
    asked = {"nodepool.dev/tags": TAGS, "nodepool.dev/request-id": name.ljust(ID_LENGTH, "x")}
    pod["metadata"]["annotations"] |= asked | ({"example.com/padding": PADDING} if large else {})
    pod["spec"]["containers"][0]["resources"] = {"limits": RESOURCES}
    return pod


def create(apis: list[Client], namespace: str, pod: Callable[[str, bool], Json], count: int, large: int) -> None:
    def one(number: int) -> None:
        apis[number % len(apis)].create(f"/api/v1/namespaces/{namespace}/pods", pod(f"p-{number}", number < large))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(one, range(count)))


def replica_row(work: str, pid: int, seconds: float) -> None:
    line(work, shown(memory_mib(Path(f"/proc/{pid}"), "VmHWM"), " MiB"), shown(seconds, " s"))


def start_row(work: str) -> None:
    with Servers() as servers:
        replica = servers.replica()
        replica_row(work, replica.pid, until("a new replica to be ready", replica.is_ready, 900))


def plugin_row(arguments: str) -> None:
    began = time.monotonic()
    with subprocess.Popen(["kubectl-nodepool", *arguments.split()], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    line(f"`{arguments}`", shown(usage.ru_maxrss / 1024, " MiB"), shown(time.monotonic() - began, " s"))


def report(admin: Client, samples: int) -> None:
    strangers, queued, large = (count * samples // 30 for count in (FOREIGN, QUEUED, LARGE))
    stranger, names = Account(), [f"holder-{number}" for number in range(HOLDERS)]
    holders, keeper = [Account(name).api for name in names], pid_of("webhook")
    spec = {"users": [{**SUBJECT, "name": name} for name in names], "limits": {"nodes": 1}}
    apply(ours("Pool", POOL, {**spec, "labels": [{"name": "small", "pod": {"image": IMAGE}}]}))
    await_pools(POOL)
    for namespace in ("foreign", LATE_POOL):
        stranger.namespace(namespace)
    create([stranger.api], LATE_POOL, foreign, 1, 0)
    admin.create(f"/api/v1/namespaces/{POOL}/pods", ask("small", "first"))

    heading("Work", "Peak memory", "Time")
    start_row("A replica starts in an empty cluster")
    began = time.monotonic()
    create([stranger.api], "foreign", foreign, strangers, large)
    replica_row(f"The keeper sees {strangers:,} foreign pods made, {large} of 200 KB", keeper, time.monotonic() - began)
    start_row("A replica starts beside them")

    began = time.monotonic()
    create(holders, POOL, largest, queued, large)
    until("all to be queued", lambda: meters.total("queue_depth") == queued, 900, 1)
    replica_row(f"The keeper admits and queues {queued:,} of the largest pods", keeper, time.monotonic() - began)
    start_row("A replica starts beside both")

    call("kubectl", "label", "namespace", LATE_POOL, "nodepool.dev/adopt=true")
    apply(ours("Pool", LATE_POOL, {}))
    seconds = until("the list", lambda: meters.total("nodes", f'pool="{LATE_POOL}"') == 1, 900, 1)
    call("kubectl", "nodepool", "release", "first")
    until("the next to be served", lambda: meters.total("queue_depth") == queued - 1, 900, 1)
    replica_row("The keeper lists every pod again, and serves the next", keeper, seconds)
    for arguments in LISTS:
        plugin_row(arguments)
