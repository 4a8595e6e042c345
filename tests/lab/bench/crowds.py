"""Many nodes in one namespace: one large request, and what a create costs among thousands."""

import itertools
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import load, meters
from bench.account import SUBJECT, Account, ask
from bench.creates import POD
from bench.meters import api_server_cpu_seconds, await_quiet
from bench.nodes import Bare, plugin
from bench.table import Table
from drive import IMAGE, apply, await_pools, call, ours, until
from standins.api import Client

LARGE = 500
NODES, HOLDERS = 2000, 20
TRIES = 60
LABELS = [{"name": "small", "pod": {"image": IMAGE}}]
NUMBERS = itertools.count()


def await_nodes(pool: str, count: int) -> None:
    def is_so() -> bool:
        return (
            meters.total("nodes", f'pool="{pool}",state="in-use"') == count == meters.total("nodes", f'pool="{pool}"')
        )

    until(f"{count} nodes in {pool}", is_so, 900, 0.5)
    await_quiet()


def large_request(api: Client, rounds: int, table: Table) -> None:
    spec = {"users": [{"kind": "User", "name": "bench"}], "limits": {"nodes": LARGE}, "labels": LABELS}
    apply(ours("Pool", "large", spec))
    await_pools("large")
    bare, pairs = Bare(api), []
    for _ in range(rounds):
        floor = meters.spend(partial(bare.start, LARGE))
        call("kubectl", "delete", "--raw", "/api/v1/namespaces/default/pods")
        await_quiet()
        request = partial(plugin, "request", "small", "--pool", "large", "--count", str(LARGE))
        pairs.append((meters.spend(request), floor))
        plugin("release", "--all")
        await_nodes("large", 0)
    call("kubectl", "delete", "pool", "large")
    for what in floor:
        mine, theirs = (statistics.median(it[what] for it in column) for column in zip(*pairs, strict=True))
        table.row(f"One request of {LARGE}{what}", " s", mine, {"bare pods": theirs})


def costs(holder: Account, pool: str, present: int) -> tuple[float, float]:
    """The API server's milliseconds of CPU for a dry run, and for a node with all that follows until it is in use."""
    pods, start = f"/api/v1/namespaces/{pool}/pods", api_server_cpu_seconds()
    dry_runs = load.post(f"{holder.server}{pods}?dryRun=All", POD, 1, 3, holder.token).count
    between, made = api_server_cpu_seconds(), []
    for _ in range(TRIES):
        made.append(holder.api.create(pods, ask("small", f"try-{next(NUMBERS)}"))["metadata"])
        about = f"fieldSelector=metadata.name={made[-1]['name']}"
        changes = holder.api.watch(pods, about, made[-1]["resourceVersion"])
        next(it for it in changes if "nodepool.dev/ready-at" in it["object"]["metadata"]["annotations"])
    end = api_server_cpu_seconds()
    for metadata in made:
        holder.api.delete(f"{pods}/{metadata['name']}", metadata["uid"])
    await_nodes(pool, present)
    return (between - start) * 1000 / dry_runs, (end - between) * 1000 / TRIES


def report(api: Client, samples: int) -> None:
    rounds, table = max(samples // 10, 1), Table("Work")
    large_request(api, rounds, table)

    names = [f"holder-{number}" for number in range(HOLDERS)]
    holders, users = [Account(name) for name in names], [{**SUBJECT, "name": name} for name in names]
    spec = {"users": users, "limits": {"nodes": 2 * NODES}, "labels": LABELS}
    apply(ours("Pool", "empty", spec), ours("Pool", "full", spec))
    await_pools("empty", "full")

    def request(number: int) -> None:
        holders[number % HOLDERS].api.create("/api/v1/namespaces/full/pods", ask("small", f"n-{number}"))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(request, range(NODES)))
    await_nodes("full", NODES)
    found = [(costs(holder, "full", NODES), costs(holder, "empty", 0)) for holder in holders[:rounds]]
    for at, work in enumerate(["a dry run", "a node, until it is in use"]):
        crowded, alone = (statistics.median(it[at] for it in column) for column in zip(*found, strict=True))
        title = f"The API server's CPU for {work}, among {NODES:,} nodes of {HOLDERS} holders"
        table.row(title, " ms", crowded, {"among none": alone})
