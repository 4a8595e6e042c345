"""Compares what `usage` says with the watch history, while keepers are killed, paused and stopped under load."""

import json
import random
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from chaos.checker import is_running
from chaos.clients import USERS
from chaos.faults import Faults, pool
from chaos.history import Change, History
from drive import IMAGE, REPLICAS, SYSTEM, admin, apply, await_pools, call, until
from standins.api import Client, Json, dig

POOL = "metered"
CPUS = {"cold": 0.01, "warm": 0.03}
DAYS = "/apis/nodepool.dev/v1alpha1/usagedays"
# The keeper writes every 20 s, and stays 10 s behind.
WRITTEN_SECONDS = 35
TOLERANCE = 0.01

# By user and measure.
Figures = dict[tuple[str, str], float]


def label(name: str) -> Json:
    stock = {"minReady": 1} if name == "warm" else {}
    return {"name": name, "pod": {"image": IMAGE}, "resources": {"requests": {"cpu": str(CPUS[name])}}, **stock}


def insist(*arguments: str) -> None:
    until(arguments[0], lambda: call("kubectl-nodepool", *arguments) is not None, 400, 1)


def work(number: int, stop: threading.Event) -> None:
    dice, user = random.Random(number), ["--as", USERS[number % len(USERS)]]
    while not stop.is_set():
        request = ["--request-id", f"job-{dice.getrandbits(48)}", *user]
        insist("request", dice.choice(list(CPUS)), "--pool", POOL, *request)
        time.sleep(dice.uniform(5, 40))
        insist("release", *request)


def witnessed(changes: Iterable[Change]) -> Figures:
    """By the times at which the events came, and none of the keeper's stamps."""
    figures: Figures = {}
    held: dict[str, tuple[float, str]] = {}
    were_warm = set()

    def add(user: str, measure: str, amount: float) -> None:
        figures[user, measure] = figures.get((user, measure), 0) + amount

    for change in changes:
        metadata = change.object["metadata"]
        if change.kind != "Pod" or metadata["namespace"] != POOL:
            continue
        uid, holder = metadata["uid"], dig(metadata, "annotations").get("nodepool.dev/holder")
        is_held = holder and not change.gone and is_running(change)
        if not holder:
            were_warm.add(uid)
        elif is_held and uid not in held:
            held[uid] = (change.at, holder)
            add(holder, "jobs", 1)
            add(holder, "warm hits", uid in were_warm)
        elif not is_held and uid in held:
            seconds = change.at - held.pop(uid)[0]
            add(holder, "node-seconds", seconds)
            add(holder, "CPU-seconds", seconds * CPUS[metadata["labels"]["nodepool.dev/label"]])
    return figures


def reported() -> Figures:
    usage = call("kubectl-nodepool", "usage", "--pool", POOL, "--by", "user", "-o", "json", "--as", USERS[0])
    return {
        (it["user"], measure): amount
        for it in json.loads(usage)["items"]
        for measure, amount in {
            "jobs": it["jobs"],
            "warm hits": it["warmHits"],
            "node-seconds": it["nodeHours"] * 3600,
            "CPU-seconds": it["resourceHours"]["cpu"] * 3600,
        }.items()
    }


def logged(api: Client) -> set[str]:
    """The replicas' lines about workloads that ran. The kubelet keeps a container's log until its second restart."""
    lines = []
    for pod in api.get(REPLICAS)["items"]:
        logs = ["kubectl", "--namespace", SYSTEM, "logs", pod["metadata"]["name"]]
        lines += call(*logs).splitlines()
        if pod["status"]["containerStatuses"][0]["restartCount"]:
            lines += call(*logs, "--previous").splitlines()
    return {line for line in lines if f' Ended pool="{POOL}"' in line and "withdrawn" not in line}


def versions(api: Client) -> list[str]:
    return [day["metadata"]["resourceVersion"] for day in api.get(DAYS)["items"]]


def compare(seen: Figures, told: Figures) -> list[str]:
    problems = []
    for measure in ("node-seconds", "CPU-seconds", "jobs", "warm hits"):
        pairs = [(seen.get((user, measure), 0), told.get((user, measure), 0)) for user in USERS]
        history, usage = (sum(side) for side in zip(*pairs, strict=True))
        worst = max(abs(theirs - ours) / max(ours, 1e-9) for ours, theirs in pairs)
        print(f"{measure}: {history:.2f} in the history, {usage:.2f} by usage; for one user at most {worst:.2%} apart")
        if worst > TOLERANCE or not history:
            problems.append(f"usage and the history differ in {measure}: {pairs}")
    return problems


def main() -> int:
    api = admin()
    faults, stop = Faults(api, random.Random(1), is_quick=True), threading.Event()
    faults.settle()
    apply(pool(POOL, 7, [label(name) for name in CPUS]))
    await_pools(POOL)
    history, lines = History(api), set[str]()
    with ThreadPoolExecutor(6) as users:
        jobs = [users.submit(work, number, stop) for number in range(6)]
        try:
            for fault in (faults.kill_keeper, faults.pause_keeper, faults.stop_keeper):
                time.sleep(WRITTEN_SECONDS)
                print(fault.__name__, flush=True)
                fault()
                faults.settle()
                lines |= logged(api)
        finally:
            stop.set()
    for job in jobs:
        job.result()
    held = f"/api/v1/namespaces/{POOL}/pods?labelSelector=!nodepool.dev/warm"
    until("the nodes to go", lambda: not api.get(held)["items"], every=1)
    time.sleep(WRITTEN_SECONDS)

    seen, written = witnessed(history.changes()), versions(api)
    problems = compare(seen, reported())
    uids = Counter(uid for line in lines | logged(api) for uid in re.findall(r' uid="([^"]+)"', line))
    ended = sum(amount for (_, measure), amount in seen.items() if measure == "jobs")
    print(f"log lines: {uids.total()} for {len(uids)} workloads, of {ended:.0f} that ended")
    if len(uids) != ended:
        problems.append("not every workload has its log line")
    time.sleep(WRITTEN_SECONDS)
    if versions(api) != written:
        problems.append("the totals were written while only a warm node ran")
    print("\n".join(problems) or "usage agrees with the history")
    return 1 if problems else 0


sys.exit(main())
