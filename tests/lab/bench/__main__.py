"""Prints the table of docs/performance.md. It needs a fresh lab in full mode, `wrk`, and an otherwise idle machine."""

import argparse
import os
import shutil
import sys

from bench import nodes, reviews
from drive import admin


def row(work: str, unit: str, mine: float, peer: str = "", theirs: float | None = None) -> None:
    def shown(value: float) -> str:
        return f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"

    beside = f"{peer}: {shown(theirs)} | {mine / theirs:.2f}" if theirs else f"{peer and f'{peer}: not installed'} |"
    print(f"| {work} | {shown(mine)} | {beside} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--samples", type=int, default=30)
    parser.add_argument("--only", choices=["reviews", "nodes"])
    options = parser.parse_args()
    if os.environ.get("NODEPOOL_LAB") != "full" or not shutil.which("wrk"):
        sys.exit("the benchmarks need the lab's full mode and wrk: install wrk, and run `make bench` as root")

    print("| Work | nodepool | Beside it | Ratio |\n|---|---|---|---|")
    if options.only != "nodes":
        mine, opa = reviews.measure()
        row("CPU for one mutating review", " ms", mine.cpu_ms, "OPA", opa.cpu_ms if opa else None)
        row("Reviews a second", "", mine.per_second, "OPA", opa.per_second if opa else None)
        row("Memory of an idle replica", " MiB", mine.idle_mib, "OPA", opa.idle_mib if opa else None)
    if options.only != "reviews":
        took = nodes.measure(admin(), options.samples)
        row("A warm pod", " s", took["warm"])
        row("A cold pod", " s", took["cold"], "a bare pod", took["bare"])
        row("A cold pod in its own namespace", " s", took["isolated"], "a bare pod", took["bare"])
        row("An empty namespace", " s", took["scratch"])
        row(f"{nodes.BURST} cold pods at once", " s", took["burst"], "bare pods", took["bare burst"])
        row("Release, until the pod is gone", " s", took["release"])
        row("`list`, 32 nodes", " s", took["list"], "`kubectl get pods`", took["kubectl get"])


main()
