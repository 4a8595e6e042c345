"""Upgrades from the last release in one way. It needs a fresh lab, started with `--bare --guests --no-scc`."""

import argparse
import os
import sys
from pathlib import Path

from upgrade.releases import WAYS, current, load_released
from upgrade.scenario import Scenario


def main() -> int:
    parser = argparse.ArgumentParser(prog="upgrade", description=__doc__)
    parser.add_argument("released", type=Path, help="the folder that upgrade/build-released prints")
    parser.add_argument("way", choices=WAYS)
    options = parser.parse_args()
    if not os.environ.get("NODEPOOL_LAB_GUESTS"):
        sys.exit("NOT RUN: the upgrade needs a lab with guests, which needs root")
    scenario = Scenario(options.way, load_released(options.released), current())
    scenario.run()
    for name in scenario.steps.failed:
        print(f"FAILED by {options.way}: {name}")
    return 1 if scenario.steps.failed else 0


sys.exit(main())
