"""Adapts nodepool's manifests, a List on stdin, to a webhook that runs as a process: light_manifests.py URL"""

import json
import sys

ONLY_FOR_PODS = {"Deployment", "Service", "PodDisruptionBudget"}


def main(url: str) -> None:
    manifests = json.load(sys.stdin)
    manifests["items"] = [item for item in manifests["items"] if item["kind"] not in ONLY_FOR_PODS]
    for item in manifests["items"]:
        for webhook in item.get("webhooks", []):
            config = webhook["clientConfig"]
            config["url"] = url + config.pop("service").get("path", "")
    json.dump(manifests, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
