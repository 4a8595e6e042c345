"""What goes wrong. Every fault stays inside the lab's own namespaces and undoes itself."""

import random
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from chaos.flood import flood
from chaos.outages import without_admission, without_kubelet
from drive import (
    IMAGE,
    LEASE,
    POOLS,
    REPLICAS,
    SYSTEM,
    apply,
    call,
    container_of,
    lab_dir,
    memory_mib,
    ours,
    task,
    until,
)
from standins.api import Client, Json, dig

LAB = Path(__file__).parent.parent / "lab"
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
HAND_OVER_SECONDS = {"graceful": 1, "kill": 20, "pause": 20}
# The short form shares its machine, so it shows only that a keeper which stops does not leave its Lease to lapse.
QUICK_HAND_OVER_SECONDS = HAND_OVER_SECONDS | {"graceful": 10}
MEMORY_MIB = 128


def pool(name: str, nodes: int, labels: list[Json]) -> Json:
    users = [{"kind": "Group", "name": "system:authenticated"}]
    made = ours("Pool", name, {"users": users, "limits": {"nodes": nodes}, "labels": labels})
    # Other controllers then write to the pods too, and race the keeper.
    made["metadata"]["annotations"] = {"lab.test/namespace-labels": "lab.test/multus=enabled,lab.test/eks=enabled"}
    return made


DOOMED = pool("doomed", 3, [{"name": "doomed", "pod": {"image": IMAGE}}])


@dataclass
class Faults:
    api: Client
    dice: random.Random
    # It runs on a debug build.
    is_quick: bool
    # How long the cluster was without a keeper, by cause.
    hand_overs: dict[str, list[float]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def all(self) -> list[Callable[[], None]]:
        if self.is_quick:
            return [self.kill_keeper, self.break_watches, self.stop_keeper, self.restart_api_server, self.flood_keeper]
        return [
            self.kill_keeper,
            self.edit_pool,
            self.pause_keeper,
            self.break_watches,
            self.stop_keeper,
            self.restart_api_server,
            self.delete_pool,
            self.throttle,
            self.roll_deployment,
            self.isolate_replica,
            self.flood_keeper,
            self.cut_off_admission,
            self.kill_machine,
        ]

    def cut_off_admission(self) -> None:
        self.problems += without_admission(self.api)

    def kill_machine(self) -> None:
        self.problems += without_kubelet(self.api)

    def flood_keeper(self) -> None:
        pod, container = self._keeper(), self._id()
        self.problems += flood(pod["status"]["podIP"])
        peak = memory_mib(task(container), "VmHWM")
        if self.is_quick:
            # A debug build's code is several times a release's.
            peak -= memory_mib(task(container), "RssFile")
        print(f"the flooded replica's memory peaked at {peak:.0f} MiB", flush=True)
        if peak > MEMORY_MIB:
            self.problems.append(f"a flood took a replica to {peak:.0f} MiB")

    def kill_keeper(self) -> None:
        self._depose("kill", "KILL")

    def stop_keeper(self) -> None:
        self._depose("graceful", "TERM")

    def pause_keeper(self) -> None:
        container = self._depose("pause", "STOP")
        time.sleep(self.dice.uniform(0, 3))
        call("ctr", "tasks", "kill", "--signal", "CONT", container)

    def restart_api_server(self) -> None:
        call(LAB, "restart-apiserver")

    def break_watches(self) -> None:
        etcdctl = (lab_dir() / "bin/kubectl").resolve().with_name("etcdctl")
        revision = self.api.get(POOLS)["metadata"]["resourceVersion"]
        with Firewall("10.244.0.0/16", "REJECT", "--reject-with", "tcp-reset"):
            call(etcdctl, "--endpoints", "unix://etcd:2379", "compaction", revision, cwd=lab_dir())
            time.sleep(3)

    def isolate_replica(self) -> None:
        """Its watches go silent, without an error. It must notice, and stop being ready."""
        address = self._keeper()["status"]["podIP"]
        with Firewall(address, "DROP"):
            until("a replica with a stale cache to stop being ready", lambda: "stale" in readiness(address), 90, 1)
        until("it to be ready again", lambda: readiness(address) == "ok", every=1)

    def throttle(self) -> None:
        account = {"kind": "ServiceAccount", "serviceAccount": {"name": "nodepool-webhook", "namespace": SYSTEM}}
        anything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"], "namespaces": ["*"], "clusterScope": True}
        jail = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
        rules = [{"subjects": [account], "resourceRules": [anything]}]
        specs: Json = {
            "PriorityLevelConfiguration": {"type": "Limited", "limited": jail},
            "FlowSchema": {"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "chaos"}, "rules": rules},
        }
        named = {"apiVersion": FLOW_CONTROL, "metadata": {"name": "chaos"}}
        apply(*({**named, "kind": kind, "spec": spec} for kind, spec in specs.items()))
        time.sleep(6)
        call("kubectl", "delete", "flowschema/chaos", "prioritylevelconfiguration/chaos")

    def roll_deployment(self) -> None:
        for step in ("restart", "status"):
            call("kubectl", "--namespace", SYSTEM, "rollout", step, "deployment/nodepool-webhook")

    def edit_pool(self) -> None:
        for nodes in (self.dice.randint(2, 4), self.dice.randint(6, 10)):
            self.api.patch(f"{POOLS}/edited", {"spec": {"limits": {"nodes": nodes}}})
            time.sleep(8)

    def delete_pool(self) -> None:
        call("kubectl", "delete", "pool", "doomed", "--timeout", "5m")
        until("its namespace to go", lambda: self.api.find("/api/v1/namespaces/doomed") is None)
        apply(DOOMED)

    def settle(self) -> None:
        """Waits for two ready replicas, one of them the keeper."""

        def settled() -> bool:
            pods = self.api.get(REPLICAS)["items"]
            return (
                len(pods) == 2 and all(readiness(pod["status"]["podIP"]) == "ok" for pod in pods) and bool(self._id())
            )

        until("both replicas to be ready", settled, 400, 0.5)

    def _holder(self) -> str:
        return str(dig(self.api.get(LEASE), "spec").get("holderIdentity", ""))

    def _keeper(self) -> Json:
        return self.api.get(f"/api/v1/namespaces/{SYSTEM}/pods/{self._holder().split('_')[0]}")

    def _id(self) -> str:
        return container_of(self._keeper())

    def _depose(self, cause: str, signal: str) -> str:
        container, old = self._id(), self._holder()
        call("ctr", "tasks", "kill", "--signal", signal, container)
        seconds = until("another keeper", lambda: self._holder() not in ("", old), every=0.02)
        self.hand_overs.setdefault(cause, []).append(seconds)
        if seconds > (QUICK_HAND_OVER_SECONDS if self.is_quick else HAND_OVER_SECONDS)[cause]:
            self.problems.append(f"a hand-over ({cause}) took {seconds:.1f} s")
        return container


class Firewall:
    """Stops pods' traffic to the API server, in the lab's own network namespace."""

    def __init__(self, source: str, *target: str) -> None:
        self._rule = ["INPUT", "--source", source, "--protocol", "tcp", "--dport", "6443", "--jump", *target]

    def __enter__(self) -> None:
        call("iptables", "--wait", "--insert", *self._rule)

    def __exit__(self, *_: object) -> None:
        call("iptables", "--wait", "--delete", *self._rule)


def readiness(address: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{address}:8080/readyz", timeout=5) as answer:
            return str(answer.read().decode().strip())
    except urllib.error.HTTPError as refusal:
        return refusal.read().decode()
