"""How long users wait: whole plugin processes, as an ordinary user, beside bare pods in a namespace with no pool."""

import itertools
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import nodepool_peer
from bench.meters import machine_cpu_seconds
from bench.table import Table
from drive import IMAGE, REPLICAS, apply, await_pools, call, container_of, memory_mib, ours, task, until
from standins.api import Client, Json, dig

USER = ["--as", "bench"]
BURST = 30
ROUND = 10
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


def sample(count: int, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> list[float]:
    """The kubelet works in one-second beats. Samples start at random points of one, a sample in each part of it."""
    seconds = []
    for part in random.sample(range(count), count):
        before()
        time.sleep((part + random.random()) / count)
        seconds.append(timed(work))
    return seconds


class Bare:
    """The floor: pods made over an open connection, and watched until they are Ready."""

    def __init__(self, api: Client) -> None:
        self._api, self._numbers = api, itertools.count()

    def start(self, count: int = 1, token: bool = True) -> None:
        version = self._api.get(f"{BARE}?limit=1")["metadata"]["resourceVersion"]
        waiting = {f"bare-{next(self._numbers)}" for _ in range(count)}
        container = {"name": "bare", "image": IMAGE, "command": ["/bin/sh", "-c", IDLE]}
        spec = {"containers": [container], "automountServiceAccountToken": token}
        pods = [{"metadata": {"name": name}, "spec": spec} for name in waiting]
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


def stocked() -> None:
    until("a warm node", lambda: plugin("list", "--state", "ready", "-o", "name"))


def await_idle() -> None:
    """The kubelet goes on tearing pods down after they have left the API."""

    def is_idle() -> bool:
        before = machine_cpu_seconds()
        time.sleep(2)
        return machine_cpu_seconds() - before < 0.8

    until("the machine to be idle", is_idle, every=0)


def burst() -> None:
    with ThreadPoolExecutor(BURST) as threads:
        list(threads.map(lambda _: plugin("request", "cold"), range(BURST)))


def one_round(bare: Bare) -> Iterator[tuple[str, list[float]]]:
    """A little of everything, so that a machine whose speed drifts favours nothing."""

    def clear() -> None:
        plugin("release", "--all", "--wait")
        bare.clear()
        await_idle()

    yield "bare", sample(ROUND, bare.start)
    clear()
    yield "tokenless", sample(ROUND, partial(bare.start, token=False))
    clear()
    yield "cold", sample(ROUND, partial(plugin, "request", "cold"))
    held = plugin("list", "--state", "in-use", "-o", "name").split()
    yield "release", sample(ROUND, lambda: plugin("release", held.pop(), "--wait"))
    for label in ("warm", "isolated", "scratch"):
        yield label, sample(ROUND, partial(plugin, "request", label), stocked)
        clear()
    yield "bare burst", sample(1, partial(bare.start, BURST))
    yield "burst", sample(1, burst, clear)
    plugin("request", "cold")
    get = partial(call, "kubectl", "get", "pods", "--namespace", "bench", *USER)
    for _ in range(ROUND):
        yield "list", [timed(partial(plugin, "list"))]
        yield "kubectl get", [timed(get)]
    clear()


def measure(api: Client, samples: int) -> dict[str, float]:
    """Medians."""
    apply(ours("Pool", "bench", {"users": [{"kind": "User", "name": "bench"}], "labels": LABELS}))
    await_pools("bench")
    stocked()
    time.sleep(5)
    bare, found = Bare(api), defaultdict(list)
    found["idle"] = [max(memory_mib(task(container_of(pod))) for pod in api.get(REPLICAS)["items"])]
    for _ in range(max(samples // ROUND, 1)):
        for work, seconds in one_round(bare):
            found[work] += seconds
    call("kubectl", "delete", "pool", "bench")
    return {work: statistics.median(seconds) for work, seconds in found.items()}


def report(api: Client, samples: int) -> None:
    took, peer = measure(api, samples), nodepool_peer.measure(samples)
    table = Table("Work")
    for work, key, floor in [
        ("A warm pod", "warm", {}),
        ("A cold pod", "cold", {"a bare pod": took["bare"], "with no token mounted": took["tokenless"]}),
        ("A cold pod in its own namespace", "isolated", {"a bare pod": took["bare"]}),
        ("An empty namespace", "scratch", {}),
        (f"{BURST} cold pods at once", "burst", {"bare pods": took["bare burst"]}),
        ("Release, until the pod is gone", "release", {}),
        ("`list`, 32 nodes", "list", {"`kubectl get pods`": took["kubectl get"]}),
    ]:
        table.row(work, " s", took[key], {**floor, "Nodepool": peer.get(key)})
    table.row("Memory of an idle replica", " MiB", took["idle"], {"Nodepool with ZooKeeper": peer.get("idle")})
