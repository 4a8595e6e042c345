"""Releases everything, and looks for whatever still names a node."""

import json
import re
from pathlib import Path

from drive import POOLS, until
from standins.api import Client, dig
from upgrade.checks import expect
from upgrade.fill import OWN_POD
from upgrade.nodes import PODS, SANDBOXES, VMS, everywhere, within
from upgrade.pools import DAILY, FULL, KINDS, MAIN, NAMES, QUOTAS, WARM
from upgrade.users import GUEST, HOLDER, OTHER_HOLDER, User

COLLECTIONS = [
    *map(everywhere, (PODS, VMS, SANDBOXES)),
    *(f"/api/v1/{it}" for it in ("namespaces", "secrets", "serviceaccounts", "services", "configmaps")),
    *(f"/apis/rbac.authorization.k8s.io/v1/{it}" for it in ("roles", "rolebindings", "clusterrolebindings")),
    "/apis/networking.k8s.io/v1/networkpolicies",
    "/apis/kubevirt.io/v1/virtualmachineinstances",
]
# A node's ID, or the guest, who has no right but through a node.
TRACE = re.compile(rf'\b({"|".join(KINDS)}|spare)-[a-z0-9]{{8}}\b|"{GUEST}"')


def traces(api: Client) -> list[str]:
    found = []
    for path in COLLECTIONS:
        for item in api.get(path)["items"]:
            metadata = item["metadata"]
            named = [metadata["name"], metadata.get("ownerReferences"), item.get("rules"), item.get("subjects")]
            if trace := TRACE.search(json.dumps(named)):
                found.append(f"{path} {metadata.get('namespace', '')}/{metadata['name']} names {trace[0]}")
    return found


def release_everything(api: Client, plugin: Path) -> None:
    expect(traces(api), "the search finds nothing even of living nodes")
    for pool in (WARM, DAILY):
        labels = [{**label, "minReady": 0} for label in api.get(f"{POOLS}/{pool}")["spec"]["labels"]]
        api.patch(f"{POOLS}/{pool}", {"spec": {"labels": labels}})
    for name in (HOLDER, OTHER_HOLDER):
        User(name, plugin).call("release", "--all", "--held")
    for pool in (MAIN, FULL):
        path = f"{within(pool, PODS)}/{OWN_POD}"
        metadata = api.get(path)["metadata"]
        expect("deletionTimestamp" not in metadata, f"a user's own pod in {pool} was ended")
        api.acting_as(HOLDER).delete(path, metadata["uid"])


def check_none(api: Client) -> None:
    def is_clean() -> bool:
        left = traces(api)
        for path in (*(f"{POOLS}/{pool}" for pool in NAMES), f"{QUOTAS}/each"):
            if count := dig(api.get(path), "status").get("nodes"):
                left.append(f"{path} counts {count} nodes")
        expect(not left, "\n".join(left))
        return True

    until("every trace of the nodes to go", is_clean, every=2)
