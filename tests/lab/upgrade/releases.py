"""The two releases, and the two ways to put one in the cluster."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from drive import LEASE, REPLICAS, SYSTEM, call, lab_dir, until
from standins.api import Client
from upgrade.checks import expect_equal


@dataclass(frozen=True)
class Release:
    plugin: Path
    chart: Path
    image: str

    def versions(self) -> dict[str, str]:
        """Its plugin's as `client`, and the install's as `server`."""
        return dict(json.loads(call(self.plugin, "version", "-o", "json")))


def load_released(folder: Path) -> Release:
    """From the folder that `build-released` prints."""
    call("ctr", "images", "import", folder / "image.tar")
    return Release(folder / "kubectl-nodepool", folder / "manifests", "localhost/nodepool-webhook:released")


def let_released_start_guests() -> None:
    """The policy of 0.1.0 exceeds CEL's cost limit for an account with `update` and no `patch`, as virt-handler is."""
    verb = {"op": "add", "path": "/rules/0/verbs/-", "value": "patch"}
    call("kubectl", "patch", "clusterrole", "kubevirt-handler", "--type", "json", "--patch", json.dumps([verb]))


def current() -> Release:
    chart = Path(__file__).resolve().parents[3] / "manifests"
    return Release(lab_dir() / "bin/kubectl-nodepool", chart, os.environ["NODEPOOL_LAB_IMAGE"])


def by_plugin(release: Release) -> None:
    call(release.plugin, "install", "--image", release.image)


def by_helm(release: Release) -> None:
    place = ["--namespace", SYSTEM, "--create-namespace"]
    call("helm", "upgrade", "--install", "nodepool", release.chart, *place, "--wait", "--set", f"image={release.image}")


WAYS: dict[str, Callable[[Release], None]] = {"install": by_plugin, "helm": by_helm}


def await_in_charge(api: Client, release: Release) -> None:
    """Until no replica of another release is left, and one of this release is the keeper."""

    def is_in_charge() -> bool:
        replicas = api.get(REPLICAS)["items"]
        images = {pod["spec"]["containers"][0]["image"] for pod in replicas}
        keeper = api.get(LEASE)["spec"]["holderIdentity"].split("_")[0]
        return images == {release.image} and keeper in (pod["metadata"]["name"] for pod in replicas)

    until(f"a keeper from {release.image}, and no other image", is_in_charge, every=0.5)
    versions = release.versions()
    expect_equal("the install's version", versions["server"], versions["client"])
