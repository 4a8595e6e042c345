"""People who have no right but those that a pool gives them, each with one release's plugin."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from drive import lab_dir, until
from standins.api import Json
from upgrade.checks import Finished, expect

HOLDER, OTHER_HOLDER = "alice", "bob"
# A user of every pool, who holds nothing.
STRANGER = "eve"
# A user of no pool, for whom nodes are held.
GUEST = "gus"
# Reads the pools' nodes as one of their admins.
POOL_ADMIN = "ada"
PATIENCE_SECONDS = 400


def scratch() -> Path:
    """A new folder, which goes with the lab."""
    parent = lab_dir() / "upgrade"
    parent.mkdir(exist_ok=True)
    return Path(mkdtemp(dir=parent))


def attempt(*command: str | Path) -> Finished:
    """Each command has an empty cache, so that no key from an earlier one lets it in."""
    environment = {**os.environ, "KUBECACHEDIR": str(scratch())}
    return subprocess.run(
        command, input="", capture_output=True, text=True, check=False, timeout=PATIENCE_SECONDS, env=environment
    )


@dataclass(frozen=True)
class User:
    name: str
    plugin: Path

    def attempt(self, *arguments: str | Path) -> Finished:
        return attempt(self.plugin, "--as", self.name, *arguments)

    def call(self, *arguments: str | Path) -> str:
        done = self.attempt(*arguments)
        expect(done.returncode == 0, f"{self.name}'s {arguments} exited {done.returncode}: {done.stderr.strip()}")
        return done.stdout.strip()

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        command: list[str | Path] = [self.plugin, "--as", self.name, *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)

    def request(self, label: str, pool: str, *flags: str) -> str:
        """Returns the node's ID."""
        return self.call("request", label, "--pool", pool, "-o", "name", *flags)

    def records(self, *flags: str) -> dict[str, Json]:
        """What `list` shows, by ID."""
        return {it["id"]: it for it in json.loads(self.call("list", "-o", "json", *flags))["items"]}

    def await_states(self, wanted: dict[str, str]) -> None:
        """Until each of these IDs is in its state."""

        def have_them() -> bool:
            records = self.records()
            for node, state in wanted.items():
                record = records.get(node, {})
                expect(record.get("state") == state, f"{node} is not {state}: {record}")
            return True

        until("nodes to reach their states", have_them, PATIENCE_SECONDS, 1)

    def kubeconfig(self, node: str) -> Path:
        path = scratch() / "kubeconfig"
        path.write_text(self.call("kubeconfig", node))
        return path
