"""Prints the tables of docs/performance.md. It needs a fresh lab and an otherwise idle machine."""

import argparse
import os
import shutil
import sys

from bench import creates, crowds, handovers, jobs, memory, nodes, reviews, scale
from drive import admin

# With the mode of the lab that each needs.
PARTS = {
    "nodes": (nodes.report, "full"),
    "jobs": (jobs.report, "full"),
    "reviews": (reviews.report, "light"),
    "creates": (creates.report, "light"),
    "handovers": (handovers.report, "light"),
    "crowds": (crowds.report, "light"),
    "memory": (memory.report, "light"),
    "scale": (scale.report, "light"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--samples", type=int, default=30, help="what takes seconds is sampled a tenth as often")
    options = parser.parse_args()
    if options.parts != ["memory"] and not shutil.which("wrk"):
        sys.exit("the benchmarks need wrk: install it")
    for name in options.parts:
        report, mode = PARTS[name]
        if os.environ.get("NODEPOOL_LAB") != mode:
            sys.exit(f"{name} needs the lab's {mode} mode; `make bench`, as root, starts each part in its own")
        report(admin(), options.samples)


main()
