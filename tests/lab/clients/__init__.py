"""Real CI clients, each with the token of a pool's user who has no other right."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.account import SUBJECT, Account
from drive import IMAGE, admin, apply, await_pools, call, lab_dir, ours, until
from standins.api import Json

HERE = Path(__file__).parent
# The clients start slowly on a small machine.
PATIENCE_SECONDS = 400


def expect(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


@dataclass
class Site:
    """A pool with room for one node, and a folder for a client's files."""

    name: str
    folder: Path

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, "KUBECONFIG": str(lab_dir() / f"{self.name}.json")}

    def pods(self) -> list[Json]:
        return list(admin().get(f"/api/v1/namespaces/{self.name}/pods")["items"])

    def fill(self) -> str:
        """Has another user take the room. Returns the node's ID."""
        return call("kubectl-nodepool", "request", "small", "--pool", self.name, "--as", "other", "-o", "name")

    def release(self, node: str) -> None:
        call("kubectl-nodepool", "release", node, "--as", "other")

    def has_waiting_pod(self) -> bool:
        """Whether the keeper has told a pod that there is no room."""
        notes = (pod["metadata"]["annotations"].get("nodepool.dev/waiting", "{}") for pod in self.pods())
        return any("has no room" in json.loads(note).get("reason", "") for note in notes)

    def await_empty(self) -> None:
        until("the client's pods go", lambda: not self.pods())
        until(
            "no Role names them",
            lambda: not call("kubectl", "get", "roles", "-n", self.name, "-o", "jsonpath={..rules[*]}"),
        )

    @contextmanager
    def running(self, *command: str | Path, **variables: str) -> Iterator[subprocess.Popen[bytes]]:
        """A client in the background, whose output is shown if the test fails."""
        with (self.folder / "output").open("wb") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=self.folder, env={**self.environment, **variables}
            )
        try:
            yield process
        except Exception:
            print(self.output()[-8000:])
            print(call("kubectl", "get", "pods,events", "-n", self.name))
            raise
        finally:
            process.kill()
            process.wait()

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")


@contextmanager
def site(name: str, **spec: object) -> Iterator[Site]:
    Account(name)
    users = [{**SUBJECT, "name": name}, {"kind": "User", "name": "other"}]
    apart: Json = {"allowedSecrets": [], "allowedServiceAccounts": [], "privateWorkloads": True}
    labels = [{"name": "small", "pod": {"image": IMAGE}}]
    apply(ours("Pool", name, {"users": users, "limits": {"nodes": 1}, "labels": labels, **apart, **spec}))
    await_pools(name)
    try:
        with TemporaryDirectory() as folder:
            yield Site(name, Path(folder))
    finally:
        call("kubectl", "delete", "pool", name, "--wait=false")
