"""From a request in ZooKeeper to its fulfilment, by our launcher and Nodepool's in turn."""

import random
import statistics
import sys
import time

from bench.table import Table
from drive import IMAGE, apply, await_pools, call, ours, until
from zuul_ci.records import Records
from zuul_ci.site import ACCOUNT, Site

POOL = "zuul-bench"


def main(samples: int) -> None:
    labels = [
        {"name": "our-warm", "minReady": 1, "pod": {"image": IMAGE}},
        {"name": "our-cold", "pod": {"image": IMAGE}},
    ]
    apply(ours("Pool", POOL, {"users": [ACCOUNT], "labels": labels}))
    await_pools(POOL)
    with Site("bench") as site:
        # The faster of its drivers for pods.
        site.enter_context(
            site.nodepool("openshiftpods", [{"name": "their-warm", "min-ready": 1}, {"name": "their-cold"}], IMAGE)
        )
        zuul = Records(site)

        def is_stocked() -> bool:
            is_warm = any(it["state"] == "ready" and not it["allocated_to"] for it in zuul.all("nodes"))
            return is_warm and bool(call("kubectl-nodepool", "list", "--pool", POOL, "--state", "ready", "-o", "name"))

        def timed(label: str, part: int) -> float:
            until("both warm pods", is_stocked, every=0.5)
            # The kubelet and Nodepool work in one-second beats. A sample starts in each part of one.
            time.sleep(1 + (part + random.random()) / samples)
            start = time.monotonic()
            request = zuul.ask(label)
            zuul.answer(request)
            seconds = time.monotonic() - start
            zuul.finish(zuul.accept(request))
            return seconds

        # With nobody else registered, ours would fail Nodepool's request for its warm pod.
        until("Nodepool", lambda: zuul.names("components/pool"))
        site.launcher("--pool", POOL)
        table = Table("Zuul's request")
        for kind in ("warm", "cold"):
            parts = random.sample(range(samples), samples)
            pairs = [(timed(f"our-{kind}", part), timed(f"their-{kind}", part)) for part in parts]
            mine, theirs = map(statistics.median, zip(*pairs, strict=True))
            table.row(f"A {kind} pod", " s", mine, {"Nodepool": theirs})


main(int(sys.argv[1]) if sys.argv[1:] else 30)
