"""A steady load through the upgrade: dry runs for admission, and people who enter their nodes."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from drive import POOLS
from standins.api import ApiError, Client, Json
from upgrade.access import check_enters, check_kubeconfig
from upgrade.checks import expect, expect_equal
from upgrade.nodes import COLLECTIONS, PODS, Node, own_pod, within
from upgrade.pools import MAIN
from upgrade.users import GUEST, HOLDER, User

Probe = Callable[[], None]
DRY = "?dryRun=All"
HALTED = {"runStrategy": "Halted", "template": {"spec": {"domain": {"devices": {}}}}}
# What the old plugin creates, but for the metadata.
BARE: dict[str, Json] = {
    "pod": {"spec": {"containers": [{"name": "pod"}]}},
    "namespace": {"apiVersion": "nodepool.dev/v1alpha1", "kind": "NodeSandbox", "spec": {}},
    "vm": {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "spec": HALTED},
}


def admissions(api: Client, in_use: Node) -> dict[str, Probe]:
    """Each checks the answer too, since a call that skipped the webhook would also succeed."""
    user = api.acting_as(HOLDER)

    def request(kind: str) -> None:
        place = {"nodepool.dev/request-id": "dry", "nodepool.dev/request-index": "0", "nodepool.dev/request-size": "1"}
        labels = {"nodepool.dev/label": kind, "nodepool.dev/request": "dry"}
        body = {**BARE[kind], "metadata": {"name": "dry", "labels": labels, "annotations": place}}
        made = user.create(within(MAIN, COLLECTIONS[kind]) + DRY, body)
        expect_equal("the holder", made["metadata"]["annotations"].get("nodepool.dev/holder"), HOLDER)

    def submit() -> None:
        made = user.create(within(MAIN, PODS) + DRY, own_pod("dry"))
        expect_equal("the gates", made["spec"].get("schedulingGates"), [{"name": "nodepool.dev/quota"}])

    def submit_privileged() -> None:
        user.create(within(MAIN, PODS) + DRY, own_pod("dry", securityContext={"privileged": True}))

    def set_ttl(ttl: str) -> None:
        api.acting_as(in_use.holder).patch(in_use.path + DRY, {"metadata": {"annotations": {"nodepool.dev/ttl": ttl}}})

    def edit_pool() -> None:
        api.patch(f"{POOLS}/{MAIN}{DRY}", {"spec": {"limits": {"nodes": 61}}})

    return {
        **{f"a request for a {kind}": partial(request, kind) for kind in BARE},
        "a user's own pod": submit,
        "a privileged pod": partial(expect_refusal, submit_privileged, "privileged"),
        "a longer lease": partial(set_ttl, "4h"),
        "too long a lease": partial(expect_refusal, partial(set_ttl, "9h"), "8h"),
        "an edit of a pool": edit_pool,
    }


def expect_refusal(probe: Probe, reason: str) -> None:
    try:
        probe()
    except ApiError as error:
        expect('nodepool.dev" denied the request' in str(error) and reason in str(error), f"refused with: {error}")
    else:
        raise AssertionError("it was admitted")


def entries(held: Node, plugin: Path, kubeconfig: Path) -> dict[str, Probe]:
    return {
        "the holder enters": partial(check_enters, held, User(held.holder, plugin)),
        "a guest enters": partial(check_enters, held, User(GUEST, plugin)),
        "a kubeconfig enters": partial(check_kubeconfig, held, kubeconfig),
    }


class Traffic:
    """Calls its probes in turn, with no second try, from when it is made until it is checked."""

    def __init__(self, probes: dict[str, Probe], pause: float) -> None:
        self._rounds = 0
        self._probes = probes
        self._faults: Counter[str] = Counter()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[pause], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def check(self, fewest_rounds: int) -> None:
        print(f"{self._rounds * len(self._probes)} calls, of which {self._faults.total()} failed", flush=True)
        expect(not self._faults, "\n".join(list(self._faults)[:20]))
        expect(self._rounds >= fewest_rounds, f"{self._rounds} rounds are too few to show anything")

    def _run(self, pause: float) -> None:
        while not self._stopped.is_set():
            for name, probe in self._probes.items():
                try:
                    probe()
                except Exception as error:
                    self._faults[f"{time.strftime('%X')} {name}: {error}"] += 1
                time.sleep(pause)
            self._rounds += 1
