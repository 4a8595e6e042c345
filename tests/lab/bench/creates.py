"""Creating a pod through the API server, in one namespace for each way to admit it."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from bench import load
from bench.account import SUBJECT, Account
from bench.meters import api_server_cpu_seconds, await_quiet
from bench.reviews import DEFAULTS
from bench.servers import Server, Servers
from bench.table import heading, line, shown
from drive import IMAGE, apply, await_pools, call, cpu_seconds, ours, pid_of, until
from standins.api import Client, Json

SECONDS = 4
ROOM = 1_000_000
# No scheduler takes it, so that only its admission is measured.
POD: Json = {
    "metadata": {"generateName": "p-"},
    "spec": {"schedulerName": "none", "containers": [{"name": "main", "image": IMAGE}]},
}
TITLES = {
    "nothing": "Webhooks that do nothing",
    "constant": "The same, returning our patch",
    "unlimited": "nodepool, where no limit applies",
    "ours": "nodepool, under a limit",
    "opa": "OPA, in one call",
    "built-in": "LimitRange and ResourceQuota",
}


@dataclass
class Sample:
    p50_ms: float
    p99_ms: float
    # CPU for one pod.
    api_server_ms: float
    webhook_ms: float


def register(api: Client, servers: Servers, namespace: str, kind: str, server: Server) -> None:
    """Our own entry for new pods, but for another namespace and another server."""
    path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
    entry = api.get(f"{path}/nodepool")["webhooks"][0]
    entry["clientConfig"] = {"url": server.url, "caBundle": servers.ca_bundle}
    entry["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    api.create(path, {"metadata": {"name": f"bench-{namespace}"}, "webhooks": [entry]})


def set_up(api: Client, account: Account, servers: Servers) -> dict[str, int | None]:
    """The namespaces, each with the process of its webhook."""
    apply(ours("Pool", "ours", {"users": [SUBJECT], "limits": {"nodes": ROOM}, "defaults": DEFAULTS}))
    apply(ours("Pool", "unlimited", {"users": [SUBJECT], "defaults": DEFAULTS}))
    await_pools("ours", "unlimited")
    found: dict[str, int | None] = {"unlimited": pid_of("webhook"), "ours": pid_of("webhook"), "built-in": None}

    request = {"uid": "1", "operation": "CREATE", "resource": {"resource": "pods"}, "object": POD}
    groups = ["system:serviceaccounts", "system:serviceaccounts:default", "system:authenticated"]
    user = {"username": "system:serviceaccount:default:bench", "groups": groups}
    with Servers() as briefly:
        patch = briefly.patch(briefly.replica(), {"request": {**request, "namespace": "ours", "userInfo": user}})
    nothing = servers.constant()
    for namespace, server in (("nothing", nothing), ("constant", servers.constant(patch)), ("opa", servers.opa())):
        if server:
            account.namespace(namespace)
            register(api, servers, namespace, "mutating", server)
            if nothing and namespace != "opa":
                register(api, servers, namespace, "validating", nothing)
            found[namespace] = server.pid if namespace != "constant" else None

    account.namespace("built-in")
    limits = [{"type": "Container", "defaultRequest": DEFAULTS["requests"], "default": DEFAULTS["limits"]}]
    home, named = "/api/v1/namespaces/built-in", {"metadata": {"name": "bench"}}
    api.create(f"{home}/limitranges", {**named, "spec": {"limits": limits}})
    api.create(f"{home}/resourcequotas", {**named, "spec": {"hard": {"pods": str(ROOM)}}})
    until("the quota to be counted", lambda: api.get(f"{home}/resourcequotas/bench")["status"]["used"])
    return found


def sample(account: Account, namespace: str, webhook: int | None, clients: int, stored: bool) -> Sample:
    """The CPU includes what follows a create, such as the opening of its gate."""

    def cpu() -> tuple[float, float]:
        return api_server_cpu_seconds(), cpu_seconds(webhook) if webhook else 0

    pods, before = f"/api/v1/namespaces/{namespace}/pods", cpu()
    done = load.post(f"{account.server}{pods}{'' if stored else '?dryRun=All'}", POD, clients, SECONDS, account.token)
    await_quiet()
    spent = [(after - earlier) * 1000 / done.count for after, earlier in zip(cpu(), before, strict=True)]
    if stored:
        call("kubectl", "delete", "--raw", pods)
        await_quiet()
    return Sample(done.p50_ms, done.p99_ms, *spent)


def report(api: Client, samples: int) -> None:
    account = Account()
    with Servers() as servers:
        webhooks = set_up(api, account, servers)
        for namespace in webhooks:
            sample(account, namespace, None, 8, stored=False)
        for stored, clients in ((False, 1), (True, 1), (True, 200)):
            taken = defaultdict(list)
            for _ in range(max(samples // 10, 1)):
                for namespace, webhook in webhooks.items():
                    taken[namespace].append(sample(account, namespace, webhook, clients, stored))
            tabulate(f"{'Stored' if stored else 'Dry run'}, {clients} at a time", taken)
    for kind in ("mutating", "validating"):
        names = (f"bench-{name}" for name in TITLES)
        call("kubectl", "delete", f"{kind}webhookconfigurations", "--ignore-not-found", *names)


def tabulate(title: str, taken: dict[str, list[Sample]]) -> None:
    def median(namespace: str, field: str) -> float:
        return float(statistics.median(getattr(it, field) for it in taken[namespace]))

    def beside_nothing(namespace: str, field: str) -> str:
        ratio = f" ({median(namespace, field) / median('nothing', field):.2f})" if "nothing" in taken else ""
        return shown(median(namespace, field), " ms") + ratio

    heading(title, "p50 (ratio)", "p99 (ratio)", "API server's CPU", "Webhook's CPU")
    for namespace, name in TITLES.items():
        if namespace not in taken:
            line(name, "not installed", "", "", "")
            continue
        cpu = [median(namespace, field) for field in ("api_server_ms", "webhook_ms")]
        times = [beside_nothing(namespace, field) for field in ("p50_ms", "p99_ms")]
        line(name, *times, *(shown(spent, " ms") if spent else "" for spent in cpu))
