"""Commands and copies on one running pod, beside kubectl's own: over a good link, and over one that keeps breaking."""

import filecmp
import os
import random
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.table import Table, heading, line
from drive import IMAGE, apply, await_pools, call, ours
from drive.relay import Relay, weather
from links import Job
from standins.api import Client

USER = ["--as", "bench"]
OURS = ["kubectl-nodepool", *USER]
KUBECTL = ["kubectl", *USER, "--namespace", "jobs"]
COPY_MIB = 1024
SEED = 1


def spend(*command: str) -> tuple[float, float]:
    """The seconds that a command takes, and the most memory that it has, in MiB."""
    start = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def good_link(pod: str, samples: int) -> None:
    table = Table("On a running pod")
    pairs = [[spend(*it, "exec", pod, "--", "true")[0] for it in (OURS, KUBECTL)] for _ in range(samples)]
    mine, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
    table.row("`exec -- true`", " s", mine, {"`kubectl exec`": theirs})
    with TemporaryDirectory() as home:
        there, back, dice = Path(home) / "there", Path(home) / "back", random.Random(SEED)
        with there.open("wb") as file:
            file.writelines(dice.randbytes(1 << 20) for _ in range(COPY_MIB))
        for work, paths in [("in", [str(there), f"{pod}:/big"]), ("out", [f"{pod}:/big", str(back)])]:
            rounds = []
            for _ in range(max(samples // 10, 1)):
                # kubectl goes first, so that the file which is compared is ours.
                rounds.append([spend(*KUBECTL, "cp", *paths), spend(*OURS, "cp", *paths)])
            for what, unit, at in [("", " s", 0), (": the client's memory", " MiB", 1)]:
                theirs, mine = (statistics.median(it[at] for it in column) for column in zip(*rounds, strict=True))
                table.row(f"`cp` of 1 GiB {work}{what}", unit, mine, {"`kubectl cp`": theirs})
        if not filecmp.cmp(there, back, shallow=False):
            raise RuntimeError("the copy that came back differs")


def bad_link(pod: str, count: int) -> None:
    relay, jobs = Relay(), [Job.drawn(SEED, number) for number in range(count)]
    with TemporaryDirectory() as home:
        for number, job in enumerate(jobs):
            (Path(home) / str(number)).mkdir()
            (Path(home) / str(number) / "data").write_bytes(job.data)
        call(*OURS, "cp", home, f"{pod}:/jobs")

    def attend(client: list[str], number: int) -> str:
        job = jobs[number]
        try:
            done = job.run([*client, *relay.flags, "exec", "-i", pod], folder=f"/jobs/{number}", patience=90)
        except subprocess.TimeoutExpired:
            return "hung"
        return "right" if not job.faults_of_streams(done) else "lied" if done.returncode == 0 else "failed"

    def attend_both(number: int) -> tuple[str, str]:
        """Side by side, so that both meet the same faults."""
        with ThreadPoolExecutor(1) as beside:
            theirs = beside.submit(attend, KUBECTL, number)
            return attend([*OURS, "--reconnect-timeout", "1m"], number), theirs.result()

    with weather(relay, SEED, restart_every=60), ThreadPoolExecutor(6) as runners:
        outcomes = list(runners.map(attend_both, range(count)))
    heading(f"{count} commands over a bad link", "Right", "Failed", "Exit 0, but wrong", "Hung for 90 s")
    for name, column in zip(["`nodepool exec`", "`kubectl exec`"], zip(*outcomes, strict=True), strict=True):
        line(name, *(str(Counter(column)[it]) for it in ("right", "failed", "lied", "hung")))


def report(_: Client, samples: int) -> None:
    labels = [{"name": "small", "pod": {"image": IMAGE}}]
    apply(ours("Pool", "jobs", {"users": [{"kind": "User", "name": "bench"}], "labels": labels}))
    await_pools("jobs")
    pod = call(*OURS, "request", "small", "--pool", "jobs", "-o", "name")
    good_link(pod, samples)
    bad_link(pod, samples * 2)
    call("kubectl", "delete", "pool", "jobs")
