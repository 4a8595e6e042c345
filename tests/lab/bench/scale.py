"""The keeper with many leased nodes, in 100 full pools under one PoolQuota, and 1,000 requests in their queues."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import load, meters
from bench.account import SUBJECT, Account, ask
from bench.creates import POD
from bench.meters import await_quiet
from bench.table import heading, line, shown
from drive import IMAGE, apply, await_pools, memory_mib, ours, pid_of, until
from standins.api import Client

POOLS = [f"pool-{number}" for number in range(100)]
QUEUED = 1000
IDLE_SECONDS = 30


def grow(account: Account, nodes: int, asked: int) -> None:
    spec = {"users": [SUBJECT], "labels": [{"name": "small", "pod": {"image": IMAGE}}]}
    apply(*(ours("Pool", name, {**spec, "limits": {"nodes": nodes // len(POOLS)}}) for name in POOLS))
    await_pools(*POOLS)

    def request(number: int) -> None:
        account.api.create(f"/api/v1/namespaces/{POOLS[number % len(POOLS)]}/pods", ask("small", f"n-{number}"))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(request, range(asked, nodes + QUEUED)))
    until("every node to be in use", lambda: meters.total("nodes", 'state="in-use"') == nodes, 1800, 5)
    until("the rest to be queued", lambda: meters.total("queue_depth") == QUEUED, every=1)

    def is_settled() -> bool:
        before = meters.total("keeper_actions_total")
        time.sleep(10)
        return meters.total("keeper_actions_total") == before

    until("the keeper to finish", is_settled, 600)
    await_quiet()


def report(_: Client, _samples: int) -> None:
    account, asked = Account(), 0
    apply(ours("Pool", "probe", {"users": [SUBJECT]}), ours("PoolQuota", "all", {"limits": {"nodes": 1_000_000}}))
    heading("Nodes", "A review", "A plan", "Memory", "At its peak", f"Writes in {IDLE_SECONDS} idle seconds")
    for nodes in (1000, 10_000):
        grow(account, nodes, asked)
        asked = nodes + QUEUED
        plans, before = meters.Mean("plan_duration_seconds"), meters.writes()
        time.sleep(IDLE_SECONDS)
        plan, writes = plans.ms(), meters.writes() - before
        reviews = meters.Mean("admission_duration_seconds")
        load.post(f"{account.server}/api/v1/namespaces/probe/pods?dryRun=All", POD, 1, 10, account.token)
        memory = [shown(memory_mib(Path(f"/proc/{pid_of('webhook')}"), field), " MiB") for field in ("VmRSS", "VmHWM")]
        line(shown(nodes), shown(reviews.ms(), " ms"), shown(plan, " ms"), *memory, str(dict(writes) or 0))
