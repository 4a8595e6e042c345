"""The users: each job asks for nodes as a CI script would, retrying under one request ID, and cleans up."""

import random
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field

USERS = ["ann", "ben", "cat", "dan"]
# The plugin's own timeout is shorter, so a plugin that is still running by then has hung.
HUNG_SECONDS = 300
# Enough to outlast the longest outage.
ATTEMPTS = 120
TAKEN_AWAY = 122
JOBS = {"one": 50, "warm": 20, "pair": 10, "namespace": 4, "run": 8, "hold": 3, "killed": 2, "doomed": 3}
LABELS = {"warm": ["warm"], "pair": ["warm", "cold"], "namespace": ["scratch"], "doomed": ["doomed"]}


@dataclass
class Clients:
    seed: int
    # Leaves out the killed jobs, whose nodes take more than a minute to lapse.
    quick: bool
    done: Counter[str] = field(default_factory=Counter)
    retries: int = 0
    unanswered: list[str] = field(default_factory=list)
    # For each held node: when its holder let it go. Until then, infinity.
    released: dict[str, float] = field(default_factory=dict)

    def job(self, number: int) -> None:
        dice = random.Random(f"{self.seed}/{number}")
        (kind,) = dice.choices(list(JOBS), [0 if self.quick and it == "killed" else JOBS[it] for it in JOBS])
        user, request = ["--as", dice.choice(USERS)], ["--request-id", f"job-{number}"]
        pool = [] if kind == "doomed" else ["--pool", "steady" if kind == "hold" else dice.choice(["steady", "edited"])]
        ask = [*LABELS.get(kind, ["cold"]), *pool, *request, *user, "--timeout", "4m"]
        try:
            if kind == "killed":
                # Nobody cleans up after this one but the keeper.
                with subprocess.Popen(
                    ["kubectl-nodepool", "run", *ask, "--", "sleep", "600"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                ) as plugin:
                    time.sleep(dice.uniform(0, 2))
                    plugin.kill()
            elif kind == "doomed":
                # Its pool comes and goes, so a refusal is an answer too.
                plugin_once("request", *ask)
                self._insist("release", *request, *user)
            elif kind == "run":
                self._insist("run", *ask, "--", "true")
                self._insist("release", *request, *user)
            else:
                nodes = self._insist("request", *ask, "-o", "name").split()
                if kind == "hold":
                    self._hold(nodes[0], user, dice.uniform(5, 30))
                self._insist("release", "--held", *request, *user)
            self.done[kind] += 1
        except (subprocess.TimeoutExpired, RuntimeError) as error:
            self.unanswered.append(f"job {number} ({kind}) was not answered: {error}")

    def _hold(self, node: str, user: list[str], seconds: float) -> None:
        self.released[node] = float("inf")
        self._insist("hold", node, "--reason", "chaos", *user)
        time.sleep(seconds)
        self.released[node] = time.monotonic()

    def _insist(self, *arguments: str) -> str:
        for _ in range(ATTEMPTS):
            result = plugin_once(*arguments)
            if result.returncode == 0:
                return result.stdout
            if result.returncode == TAKEN_AWAY:
                raise RuntimeError(f"a healthy job was lost: {result.stderr.strip()}")
            self.retries += 1
            time.sleep(2)
        raise RuntimeError(f"{arguments[0]}: {result.stderr.strip()}")


def plugin_once(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["kubectl-nodepool", *arguments]
    return subprocess.run(command, input="", capture_output=True, text=True, check=False, timeout=HUNG_SECONDS)
