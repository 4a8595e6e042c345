"""Runs Buildbot, Airflow and Helm against pools."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from clients import charts, engines
from drive import call


def main() -> int:
    parser = argparse.ArgumentParser(prog="clients", description=__doc__)
    parser.add_argument("installed", type=Path, help="the folder that clients/install prints")
    parser.add_argument("words", nargs="*", help="run only the tests with one of these in their names")
    options = parser.parse_args()
    if os.environ.get("NODEPOOL_LAB") != "full":
        sys.exit("NOT RUN: the clients need the lab's full mode, which needs root")
    for archive in options.installed.glob("*.tar"):
        call("ctr", "images", "import", archive)
    programs = options.installed / "venv/bin"
    tests: dict[str, Callable[[], None]] = {
        "buildbot_waits_at_the_gate": lambda: engines.buildbot(programs, "Queue"),
        "buildbot_tries_again_after_a_denial": lambda: engines.buildbot(programs, "Deny"),
        "airflow_waits_with_a_plain_pod": lambda: engines.airflow(programs, ""),
        "airflow_waits_with_a_labelled_pod": lambda: engines.airflow(programs, "small"),
        "helm_runs_a_whole_chart_in_any_namespace_node": charts.whole,
        "helm_opens_the_network_only_where_the_label_allows": charts.opened,
        "helm_runs_the_chart_of_helm_create": charts.created,
    }
    chosen = [name for name in tests if not options.words or any(word in name for word in options.words)]
    if not chosen:
        parser.error(f"no test has that in its name; they are {', '.join(tests)}")
    failed = 0
    for name in chosen:
        start, verdict = time.monotonic(), "ok"
        try:
            tests[name]()
        except Exception:
            traceback.print_exc()
            failed, verdict = failed + 1, "FAILED"
        print(f"test {name} ... {verdict} ({time.monotonic() - start:.0f} s)", flush=True)
    return 1 if failed else 0


sys.exit(main())
