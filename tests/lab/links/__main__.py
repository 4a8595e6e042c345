"""Runs whole jobs through a relay that resets, stalls, slows and refuses connections, while the API server restarts."""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from drive import IMAGE, admin, apply, await_pools, call, ours
from drive.relay import Relay, weather
from links import Job

AT_ONCE = 24
RESTART_EVERY_SECONDS = 120


def main() -> int:
    parser = argparse.ArgumentParser(prog="links", description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if os.environ.get("NODEPOOL_LAB") != "full":
        sys.exit("NOT RUN: jobs need the lab's full mode, which needs root")
    labels = [{"name": "small", "minReady": 2, "pod": {"image": IMAGE}}]
    apply(ours("Pool", "links", {"users": [{"kind": "User", "name": "ci"}], "labels": labels}))
    await_pools("links")
    relay, start = Relay(), time.monotonic()

    def attend(number: int) -> tuple[bool, bool]:
        """Whether the job came out right, and whether it had to reconnect."""
        job = Job.drawn(options.seed, number)
        with TemporaryDirectory() as home:
            (Path(home) / "data").write_bytes(job.data)
            copies = ["--copy-in", f"{home}:/job", "--copy-out", f"out:{home}/out"]
            flags = [*relay.flags, "--as", "ci", "--pool", "links", "--reconnect-timeout", "2m", *copies]
            done = job.run(["kubectl-nodepool", "run", "small", *flags])
            faults = job.faults_of_streams(done) + job.faults_of_artifacts(Path(home) / "out")
        if faults:
            print(f"job {number}: {', '.join(faults)}\n{done.stderr.decode(errors='replace')}", flush=True)
        elif number % 50 == 0:
            print(f"{time.monotonic() - start:4.0f} s: job {number}", flush=True)
        return not faults, b"reconnected to" in done.stderr

    with weather(relay, options.seed, RESTART_EVERY_SECONDS) as faults, ThreadPoolExecutor(AT_ONCE) as runners:
        outcomes = list(runners.map(attend, range(options.jobs)))
    pods = admin().get("/api/v1/namespaces/links/pods?labelSelector=!nodepool.dev/warm")["items"]
    left = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    call("kubectl", "delete", "pool", "links", "--wait=false")
    right, reconnected = (sum(column) for column in zip(*outcomes, strict=True))
    print(f"faults: {dict(faults)}")
    print(f"{right} of {options.jobs} jobs were right, {reconnected} reconnected, and {len(left)} nodes were left")
    return 0 if right == options.jobs and not left else 1


sys.exit(main())
