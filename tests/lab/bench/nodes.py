"""How long users wait: whole plugin processes, as an ordinary user, beside bare pods in a namespace with no pool."""

import itertools
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bench import nodepool_peer
from bench.table import Table
from drive import IMAGE, REPLICAS, apply, await_pools, call, container_of, memory_mib, ours, task, until
from standins.api import Client, Json, dig

USER = ["--as", "bench"]
BURST = 30
BARE = "/api/v1/namespaces/default/pods"
IDLE = "trap exit TERM; sleep 3600 & wait"
LABELS: list[Json] = [
    {"name": "cold", "pod": {"image": IMAGE}},
    {"name": "warm", "minReady": 1, "pod": {"image": IMAGE}},
    {"name": "isolated", "pod": {"image": IMAGE, "ownNamespace": True}},
    {"name": "scratch", "namespace": {}},
]


def plugin(*arguments: str) -> str:
    return call("kubectl-nodepool", *arguments, *USER)


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def median(samples: int, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """The kubelet works in one-second beats, so each sample starts at a random point of one."""
    seconds = []
    for _ in range(samples):
        before()
        time.sleep(random.random())
        seconds.append(timed(work))
    return statistics.median(seconds)


class Bare:
    """The floor: pods made over an open connection, and watched until they are Ready."""

    def __init__(self, api: Client) -> None:
        self._api, self._numbers = api, itertools.count()

    def start(self, count: int = 1) -> None:
        version = self._api.get(f"{BARE}?limit=1")["metadata"]["resourceVersion"]
        waiting = {f"bare-{next(self._numbers)}" for _ in range(count)}
        container = {"name": "bare", "image": IMAGE, "command": ["/bin/sh", "-c", IDLE]}
        pods = [{"metadata": {"name": name}, "spec": {"containers": [container]}} for name in waiting]
        if count == 1:
            self._api.create(BARE, pods[0])
        else:
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(lambda pod: self._api.create(BARE, pod), pods))
        for event in self._api.watch(BARE, "", version):
            conditions = dig(event["object"], "status").get("conditions", [])
            if any(it["type"] == "Ready" and it["status"] == "True" for it in conditions):
                waiting.discard(event["object"]["metadata"]["name"])
            if not waiting:
                return

    def clear(self) -> None:
        call("kubectl", "delete", "pods", "--all", "--namespace", "default", "--grace-period", "1")


def measure(api: Client, samples: int) -> dict[str, float]:
    apply(ours("Pool", "bench", {"users": [{"kind": "User", "name": "bench"}], "labels": LABELS}))
    await_pools("bench")
    bare, found = Bare(api), {}

    def clear() -> None:
        plugin("release", "--all", "--wait")
        bare.clear()

    def stocked() -> None:
        until("a warm node", lambda: plugin("list", "--state", "ready", "-o", "name"))

    stocked()
    time.sleep(5)
    found["idle"] = max(memory_mib(task(container_of(pod))) for pod in api.get(REPLICAS)["items"])
    found["bare"] = median(samples, bare.start)
    clear()
    for label in ("cold", "warm", "isolated", "scratch"):

        def request(label: str = label) -> None:
            plugin("request", label)

        found[label] = median(samples, request, stocked)
        if label == "cold":
            nodes = plugin("list", "--state", "in-use", "-o", "name").split()

            def release(nodes: list[str] = nodes) -> None:
                plugin("release", nodes.pop(), "--wait")

            found["release"] = median(samples, release)
        clear()

    def burst() -> None:
        with ThreadPoolExecutor(BURST) as threads:
            list(threads.map(lambda _: plugin("request", "cold"), range(BURST)))

    rounds = max(samples // 10, 1)
    found["bare burst"] = median(rounds, lambda: bare.start(BURST), clear)
    found["burst"] = median(rounds, burst, clear)
    plugin("request", "cold")
    stocked()
    found["list"] = statistics.median(timed(lambda: plugin("list")) for _ in range(samples))
    get = ["kubectl", "get", "pods", "--namespace", "bench", *USER]
    found["kubectl get"] = statistics.median(timed(lambda: call(*get)) for _ in range(samples))
    clear()
    call("kubectl", "delete", "pool", "bench")
    return found


def report(api: Client, samples: int) -> None:
    took, peer = measure(api, samples), nodepool_peer.measure(samples)
    table = Table("Work")
    for work, key, floor in [
        ("A warm pod", "warm", {}),
        ("A cold pod", "cold", {"a bare pod": took["bare"]}),
        ("A cold pod in its own namespace", "isolated", {"a bare pod": took["bare"]}),
        ("An empty namespace", "scratch", {}),
        (f"{BURST} cold pods at once", "burst", {"bare pods": took["bare burst"]}),
        ("Release, until the pod is gone", "release", {}),
        ("`list`, 32 nodes", "list", {"`kubectl get pods`": took["kubectl get"]}),
    ]:
        table.row(work, " s", took[key], {**floor, "Nodepool": peer.get(key)})
    table.row("Memory of an idle replica", " MiB", took["idle"], {"Nodepool with ZooKeeper": peer.get("idle")})
