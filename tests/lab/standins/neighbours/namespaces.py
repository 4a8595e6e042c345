"""Labels a pool's namespaces for the neighbours that its Pool names, as a platform team's policy would.

It acts as a namespace is made or adopted, so the first warm pod already meets them.
"""

import json

from standins.api import Client, Json, dig
from standins.neighbours.webhooks import NEW_PODS, Hook, labels

POOL = "nodepool.dev/pool"
# On a Pool: KEY=VALUE pairs with commas between them.
WANTED = "lab.test/namespace-labels"


def find_pool(client: Client, name: str) -> Json | None:
    try:
        return client.find(f"/apis/nodepool.dev/v1alpha1/pools/{name}")
    except json.JSONDecodeError:  # Without the CRD, the 404 is plain text
        return None


def hook(client: Client) -> Hook:
    def label(namespace: Json, request: Json) -> None:
        if POOL in dig(request, "oldObject", "metadata", "labels"):
            return
        pool = find_pool(client, labels(namespace)[POOL])
        wanted = dig(pool, "metadata", "annotations").get(WANTED, "")
        labels(namespace).update(pair.split("=") for pair in wanted.split(",") if pair)
        # This is how `lab up` sees that the webhook is in force.
        if request["dryRun"] and pool is None:
            labels(namespace)["lab.test/crowded"] = "true"

    settings = {
        "rules": [NEW_PODS | {"resources": ["namespaces"], "operations": ["CREATE", "UPDATE"]}],
        "matchConditions": [{"name": "of-a-pool", "expression": f"object.metadata.?labels[?'{POOL}'].hasValue()"}],
    }
    return Hook("lab-namespace-labels", label, settings)
