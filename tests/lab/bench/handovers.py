"""Warm hand-overs a second, beside the same writes to pods in a namespace with no pool."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from bench import meters
from bench.account import SUBJECT, Account, ask
from bench.meters import await_quiet
from bench.table import Table
from drive import IMAGE, apply, await_pools, ours, until
from standins.api import Client, Json

NODES = 300
CLIENTS = 24
ANNOTATE = "strategic-merge"


def nodes(pool: str, state: str = "") -> float:
    return meters.total("nodes", f'pool="{pool}",state="{state}')


def through_keeper(api: Client, account: Account, pool: str) -> float:
    """The pool is full of warm nodes, so that no refill competes. It ends when the keeper has sent its last write."""
    label = {"name": "warm", "minReady": NODES, "pod": {"image": IMAGE}}
    apply(ours("Pool", pool, {"users": [SUBJECT], "limits": {"nodes": NODES}, "labels": [label]}))
    await_pools(pool)
    until("the warm nodes", lambda: nodes(pool, "ready") == NODES, 600, 1)
    await_quiet()
    pods, before = f"/api/v1/namespaces/{pool}/pods", meters.writes()

    start = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(lambda number: account.api.create(pods, ask("warm", f"ask-{number}")), range(NODES)))
    until("every request to be served", lambda: nodes(pool, "in-use") == NODES == nodes(pool), every=0.1)
    seconds = time.monotonic() - start
    if len(api.get(f"{pods}?labelSelector=nodepool.dev/request")["items"]) != NODES:
        raise RuntimeError("not every request has one node")
    each = {write: round(count / NODES, 1) for write, count in (meters.writes() - before).items()}
    print(f"<!-- writes for one hand-over: {each} -->")
    return NODES / seconds


def by_hand(user: Account, keeper: Account, namespace: str, model: Json) -> float:
    """By two accounts with the roles of ours. The time that this process takes from the machine is not counted."""
    user.namespace(namespace, "nodepool-user")
    keeper.namespace(namespace, "nodepool-keeper")
    api, pods = keeper.api, f"/api/v1/namespaces/{namespace}/pods"
    marks = {key: model["metadata"][key] for key in ("labels", "annotations")}
    gated = {**model["spec"], "nodeName": None, "schedulingGates": [{"name": "example.com/gate"}]}

    def stock(number: int) -> None:
        api.create(pods, {"metadata": {"name": f"warm-{number}"}, "spec": model["spec"]})

    def hand_over(number: int) -> None:
        asker, warm = f"ask-{number}", f"warm-{number}"
        uid = user.api.create(pods, {"metadata": {"name": asker, **marks}, "spec": gated})["metadata"]["uid"]
        api.patch(f"{pods}/{warm}", {"metadata": marks}, ANNOTATE)
        api.patch(f"{pods}/{warm}", {"metadata": {"annotations": {"access": asker}}}, ANNOTATE)
        api.delete(f"{pods}/{asker}", uid)

    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(stock, range(NODES)))
        await_quiet()
        start, cpu = time.monotonic(), time.process_time()
        list(threads.map(hand_over, range(NODES)))
        return NODES / (time.monotonic() - start - (time.process_time() - cpu) / (os.cpu_count() or 1))


def report(api: Client, samples: int) -> None:
    account, keeper, rates, floors = Account(), Account("bench-keeper"), [], []
    for turn in range(max(samples // 10, 1)):
        rates.append(through_keeper(api, account, f"warm-{turn}"))
        model = api.get(f"/api/v1/namespaces/warm-{turn}/pods?limit=1")["items"][0]
        floors.append(by_hand(account, keeper, f"by-hand-{turn}", model))
    floor = {"the same writes to pods": statistics.median(floors)}
    Table("Work").row("Warm hand-overs a second", "", statistics.median(rates), floor)
