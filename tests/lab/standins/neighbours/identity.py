"""Azure Workload Identity's webhook, which the API server calls only for pods that carry its label."""

from standins.api import Json
from standins.neighbours.webhooks import Hook, containers, labelled

VOLUME = "azure-identity-token"
FOLDER = "/var/run/secrets/azure/tokens"
VARIABLES = {
    "AZURE_CLIENT_ID": "lab-client",
    "AZURE_TENANT_ID": "lab-tenant",
    "AZURE_FEDERATED_TOKEN_FILE": f"{FOLDER}/{VOLUME}",
    "AZURE_AUTHORITY_HOST": "https://login.invalid/",
}


def add_once(parent: Json, key: str, item: Json) -> None:
    items = parent.setdefault(key, [])
    if all(each["name"] != item["name"] for each in items):
        items.append(item)


def add_token(pod: Json, _request: Json) -> None:
    for container in containers(pod):
        for name, value in VARIABLES.items():
            add_once(container, "env", {"name": name, "value": value})
        add_once(container, "volumeMounts", {"name": VOLUME, "mountPath": FOLDER, "readOnly": True})
    token = {"audience": "api://AzureADTokenExchange", "expirationSeconds": 3600, "path": VOLUME}
    add_once(pod["spec"], "volumes", {"name": VOLUME, "projected": {"sources": [{"serviceAccountToken": token}]}})


HOOK = Hook(
    "azure-wi-webhook-mutating-webhook-configuration",
    add_token,
    {"objectSelector": labelled("azure.workload.identity/use", "true"), "reinvocationPolicy": "IfNeeded"},
)
