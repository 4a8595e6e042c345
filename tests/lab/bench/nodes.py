"""How long users wait: whole plugin processes, as an ordinary user, beside bare pods in a namespace with no pool."""

import itertools
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import meters, nodepool_peer
from bench.meters import await_idle
from bench.table import Table
from drive import IMAGE, REPLICAS, apply, await_pools, call, container_of, memory_mib, ours, task, until
from standins.api import Client, Json, dig

USER = ["--as", "bench"]
BURST = 30
ROUND = 10
KINDS = ("pods", "roles", "pools", "events")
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


def stocked() -> None:
    until("a warm node", lambda: plugin("list", "--state", "ready", "-o", "name"))


def burst() -> None:
    with ThreadPoolExecutor(BURST) as threads:
        list(threads.map(lambda _: plugin("request", "cold"), range(BURST)))


def runs(count: int) -> Iterator[tuple[str, list[float]]]:
    """A whole job on a warm node, in turn with entering a pod that is running already."""
    running = plugin("request", "cold", "-o", "name")
    enter = partial(call, "kubectl", "exec", "--namespace", "bench", *USER, running, "--", "true")
    job = partial(call, "kubectl-nodepool", "run", "warm", *USER, "--", "true")
    ours_alone = partial(call, "kubectl-nodepool", "exec", *USER, running, "--", "true")
    for _ in range(count):
        for name, work in (("run", job), ("kubectl exec", enter), ("exec", ours_alone)):
            yield name, sample(1, work, stocked)
            until("the job's pod to go", lambda: not plugin("list", "--state", "deleting", "-o", "name"))


def one_round(bare: Bare) -> Iterator[tuple[str, list[float]]]:
    """A little of everything, so that a machine whose speed drifts favours nothing."""

    def clear() -> None:
        plugin("release", "--all", "--wait")
        bare.clear()
        await_idle()

    def counted(work: str, nodes: int, measure: Callable[[], list[float]]) -> Iterator[tuple[str, list[float]]]:
        """With the CPU that it takes, and the writes for each node until all is quiet again."""
        before, seconds = meters.writes(), []
        spent = meters.spend(lambda: seconds.extend(measure()))
        yield work, seconds
        yield from ((work + what, [cpu]) for what, cpu in spent.items() if what)
        await_idle()
        writes = meters.writes() - before
        yield f"{work} writes", [writes.total() / nodes]
        for kind in KINDS:
            yield f"{work} writes to {kind}", [sum(n for it, n in writes.items() if it.endswith(f" {kind}")) / nodes]

    yield from counted("bare", ROUND, lambda: sample(ROUND, bare.start))
    clear()
    yield from counted("cold", ROUND, lambda: sample(ROUND, partial(plugin, "request", "cold")))
    held = plugin("list", "--state", "in-use", "-o", "name").split()
    yield "release", sample(ROUND, lambda: plugin("release", held.pop(), "--wait"))
    yield from runs(ROUND)
    for label in ("warm", "isolated", "scratch"):
        yield label, sample(ROUND, partial(plugin, "request", label), stocked)
        clear()
    yield from counted("bare burst", BURST, lambda: sample(1, partial(bare.start, BURST)))
    clear()
    yield from counted("burst", BURST, lambda: sample(1, burst))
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
    took, peer = measure(api, samples), nodepool_peer.measure(min(samples, ROUND))
    table = Table("Work")
    for work, key, floor in [
        ("`run WARM -- true`", "run", {"`kubectl exec`": took["kubectl exec"]}),
        ("`exec POD -- true`", "exec", {"`kubectl exec`": took["kubectl exec"]}),
        ("A warm pod", "warm", {}),
        ("A cold pod", "cold", {"a bare pod": took["bare"]}),
        ("A cold pod in its own namespace", "isolated", {"a bare pod": took["bare"]}),
        ("An empty namespace", "scratch", {}),
        (f"{BURST} cold pods at once", "burst", {"bare pods": took["bare burst"]}),
        ("Release, until the pod is gone", "release", {}),
        ("`list`, 32 nodes", "list", {"`kubectl get pods`": took["kubectl get"]}),
    ]:
        table.row(work, " s", took[key], floor if key in ("run", "exec") else {**floor, "Nodepool": peer.get(key)})
    for key in took:
        if key.startswith("burst:"):
            title = key.replace("burst", f"{BURST} cold pods at once")
            table.row(title, " s", took[key], {"bare pods": took[f"bare {key}"]})
    for how, key, bare in ((f"{BURST} at once", "burst", "bare burst"), ("one at a time", "cold", "bare")):
        for to in ("", *(f" to {kind}" for kind in KINDS)):
            beyond = took[f"{key} writes{to}"] - took[f"{bare} writes{to}"]
            table.row(f"Writes{to} for a cold pod beyond a bare one's, {how}", "", beyond, {})
    table.row("Memory of an idle replica", " MiB", took["idle"], {"Nodepool with ZooKeeper": peer.get("idle")})
