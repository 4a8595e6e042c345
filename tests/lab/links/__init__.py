"""Seeded jobs over a bad link, each of which knows what its result must be."""

import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

# A job that is still running by then has hung.
HUNG_SECONDS = 900
# It notes each start, prints its stdin and its file in turn with pauses between, and leaves both as its artifacts.
SCRIPT = """cd "$4" && mkdir -p out || exit; echo ran >>out/runs; tee out/stdin
for i in $(seq $1); do cat data; echo "line $i" >&2; sleep $2; done; cp data out; exit $3"""


@dataclass
class Job:
    stdin: bytes
    data: bytes
    rounds: int
    pause: float
    code: int

    @staticmethod
    def drawn(seed: int, number: int) -> "Job":
        dice = random.Random(f"{seed}/{number}")
        stdin, data = (dice.randbytes(dice.choice([0, 100, 50_000, 700_000])) for _ in range(2))
        return Job(stdin, data, dice.randint(1, 6), dice.choice([0, 0.2, 1]), dice.choice([0, dice.randint(1, 120)]))

    def run(
        self, client: list[str], folder: str = ".", patience: int = HUNG_SECONDS
    ) -> subprocess.CompletedProcess[bytes]:
        words = [*client, "--", "sh", "-c", SCRIPT, "sh", str(self.rounds), str(self.pause), str(self.code), folder]
        return subprocess.run(words, input=self.stdin, capture_output=True, check=False, timeout=patience)

    def faults_of_streams(self, done: subprocess.CompletedProcess[bytes]) -> list[str]:
        lines = [line for line in done.stderr.decode(errors="replace").splitlines() if line.startswith("line ")]
        checks = {
            f"exit code {done.returncode} for {self.code}": done.returncode == self.code,
            "stdout": done.stdout == self.stdin + self.data * self.rounds,
            "stderr": lines == [f"line {it + 1}" for it in range(self.rounds)],
        }
        return [name for name, holds in checks.items() if not holds]

    def faults_of_artifacts(self, folder: Path) -> list[str]:
        wanted = {"runs": b"ran\n", "stdin": self.stdin, "data": self.data}
        found = {path.name: path.read_bytes() for path in folder.glob("*")}
        return [f"artifact {name}" for name in wanted if found.get(name) != wanted[name]]
