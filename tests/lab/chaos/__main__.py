"""Runs the jobs and the faults side by side, then judges what happened. It needs a fresh lab in full mode."""

import argparse
import itertools
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from chaos.checker import Checker
from chaos.clients import Clients
from chaos.faults import DOOMED, MEMORY_MIB, Faults, pool
from chaos.history import History
from drive import IMAGE, SYSTEM, admin, apply, await_pools, call, ours, until
from standins.api import Client, Json

PER_USER = 6
LABELS: list[Json] = [
    {"name": "cold", "pod": {"image": IMAGE}},
    {"name": "warm", "minReady": 2, "pod": {"image": IMAGE}},
    {"name": "scratch", "namespace": {}},
]
# The whole run stops by itself after this long.
LONGEST_SECONDS = 3600


def set_up(faults: Faults) -> None:
    # Certificates then rotate every two minutes.
    lifetime = {"name": "NODEPOOL_CERT_LIFETIME", "value": "3m"}
    container = {"name": "webhook", "env": [lifetime], "resources": {"limits": {"memory": f"{MEMORY_MIB}Mi"}}}
    deployment = f"/apis/apps/v1/namespaces/{SYSTEM}/deployments/nodepool-webhook"
    faults.api.patch(deployment, {"spec": {"template": {"spec": {"containers": [container]}}}}, "strategic-merge")
    call("kubectl", "--namespace", SYSTEM, "rollout", "status", "deployment/nodepool-webhook")
    faults.settle()
    quota = ours("PoolQuota", "each", {"perUser": True, "limits": {"nodes": PER_USER}})
    apply(pool("steady", 10, LABELS), pool("edited", 8, LABELS), DOOMED, quota)
    await_pools("steady", "edited", "doomed")


def plant_fault() -> None:
    """Does what a broken keeper would: opens one gate more than a pool has room for."""
    apply(pool("planted", 1, LABELS[:1]))
    await_pools("planted")
    request = ["kubectl-nodepool", "request", "cold", "--pool", "planted", "--as", "eve", "-o", "name"]
    call(*request)
    keeper = f"system:serviceaccount:{SYSTEM}:nodepool-webhook"
    opened = '{"spec": {"schedulingGates": null}}'
    call("kubectl", "--as", keeper, "-n", "planted", "patch", "pod", call(*request, "--no-wait"), "-p", opened)
    call("kubectl", "delete", "pool", "planted")


def leftovers(api: Client) -> list[str]:
    rbac, nodes = "/apis/rbac.authorization.k8s.io/v1", "labelSelector=nodepool.dev/leased,!nodepool.dev/warm"
    paths = [
        f"/api/v1/pods?{nodes}",
        f"/apis/nodepool.dev/v1alpha1/nodesandboxes?{nodes}",
        "/api/v1/namespaces?labelSelector=nodepool.dev/sandbox",
        f"{rbac}/roles?labelSelector=nodepool.dev/node",
        f"{rbac}/rolebindings?labelSelector=nodepool.dev/node",
    ]
    found = [item for path in paths for item in api.get(path)["items"]]
    found += [role for role in api.get(f"{rbac}/roles?labelSelector=nodepool.dev/pool-role")["items"] if role["rules"]]
    return [f"{item['metadata']['name']} is left over" for item in found]


def main() -> int:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="only faults and jobs that are soon over")
    parser.add_argument("--faults", metavar="NAME,...", help="only these, by the names that a run prints")
    options = parser.parse_args()
    if os.environ.get("NODEPOOL_LAB") != "full":
        print("NOT RUN: the faults need the lab's full mode, which needs root", file=sys.stderr)
        return 0 if options.quick and not os.environ.get("CI") else 1

    api = admin()
    faults, clients = Faults(api, random.Random(options.seed), options.quick), Clients(options.seed, options.quick)
    known = {fault.__name__: fault for fault in faults.all()}
    names = options.faults.split(",") if options.faults else list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no fault {unknown[0]}; there are {', '.join(known)}")
    set_up(faults)
    history, start = History(api), time.monotonic()
    with ThreadPoolExecutor(16) as users:
        jobs = [users.submit(clients.job, number) for number in range(options.requests)]
        try:
            for turn, fault in enumerate(itertools.cycle(known[name] for name in names)):
                finished = sum(job.done() for job in jobs)
                if (finished == len(jobs) and turn >= len(names)) or time.monotonic() - start > LONGEST_SECONDS:
                    break
                print(f"{time.monotonic() - start:4.0f} s, {finished} jobs done: {fault.__name__}", flush=True)
                fault()
                faults.settle()
                time.sleep(faults.dice.uniform(0, 2 if options.quick else 10))
        finally:
            never_began = sum(job.cancel() for job in jobs)

    problems = [*faults.problems, *clients.unanswered, *([f"{never_began} jobs never began"] if never_began else [])]
    try:
        until("the nodes of killed jobs to lapse", lambda: not leftovers(api), every=2)
    except TimeoutError:
        problems += leftovers(api)
    checker = Checker(PER_USER, clients.released)
    problems += checker.judge(history.changes())

    plant_fault()
    if not any("planted" in fault for fault in Checker(PER_USER, {}).judge(history.changes())):
        problems.append("the checker missed a planted fault")

    print(f"jobs: {dict(clients.done)}; {clients.retries} commands were retried")
    print(f"{checker.gates} gates opened in {len(history.changes())} changes, with {history.gaps} gaps in the history")
    for cause, seconds in faults.hand_overs.items():
        print(f"hand-overs, {cause}: {', '.join(f'{it:.2f} s' for it in seconds)}")
    print("\n".join(problems) or "every promise held, and a planted fault was caught")
    return 1 if problems else 0


sys.exit(main())
