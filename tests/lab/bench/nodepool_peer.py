"""Zuul Nodepool on the same lab, timed by the script that comes with the peers."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import PEERS

# Where it has two drivers for the same work, the faster one.
MEDIANS = {
    "warm": "request_osp-warm",
    "cold": "request_osp-pod",
    "isolated": "request_k8s-pod",
    "scratch": "request_k8s-namespace",
    "release": "gone_osp-pod",
    "list": "nodepool_list",
}


def measure(samples: int) -> dict[str, float]:
    """Empty if it is not installed."""
    if not (PEERS / "venv/bin/nodepool-launcher").exists():
        return {}
    with tempfile.TemporaryDirectory() as folder:
        settings = {"ORACLE_DIR": folder, "ORACLE_VENV": str(PEERS / "venv"), "ORACLE_RUNS": str(samples)}
        command = [str(PEERS / "nodepool.sh"), "baseline"]
        subprocess.run(command, env=os.environ | settings, stdout=sys.stderr, check=True, timeout=3600)
        found = json.loads((Path(folder) / "baseline.json").read_text())
    return {
        **{ours: found[theirs]["median"] for ours, theirs in MEDIANS.items()},
        "burst": min(found[f"burst_{driver}-pod"]["max"] for driver in ("k8s", "osp")),
        "idle": sum(found["rss_mib_idle"].values()),
    }
