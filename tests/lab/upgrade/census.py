"""What there is to lose: each node's identity and record, and each container that runs for one."""

from dataclasses import dataclass
from pathlib import Path

from standins.api import Client, Json, dig
from upgrade.checks import expect
from upgrade.nodes import PODS, Node, everywhere
from upgrade.users import POOL_ADMIN, User

# All of a record but `message`, whose wording is free.
FIELDS = (
    *("label", "pool", "type", "state", "holder", "namespace", "address", "host"),
    *("request", "index", "tags", "resources", "created", "expires", "hold", "members"),
)


def is_fleeting(node: Node) -> bool:
    """The keeper keeps a guest that never started for a minute, and forces a released node out after 90 s."""
    return node.state == "deleting" or (node.state == "failed" and node.kind in ("vm", "cluster"))


@dataclass(frozen=True)
class Census:
    # By node ID.
    facts: dict[str, Json]

    @classmethod
    def take(cls, api: Client, plugin: Path, nodes: list[Node]) -> "Census":
        records, pods = User(POOL_ADMIN, plugin).records(), api.get(everywhere(PODS))["items"]
        facts = {}
        for node in nodes:
            if (record := records.get(node.id)) and (stored := api.find(node.path)):
                facts[node.id] = {name: record[name] for name in FIELDS}
                facts[node.id]["uid"] = stored["metadata"]["uid"]
                if not is_fleeting(node):
                    facts[node.id]["pods"] = [life(pod) for pod in pods if node.id in full_name(pod)]
        return cls(facts)

    def check_kept(self, later: "Census", nodes: list[Node]) -> None:
        faults = []
        for node in nodes:
            before, after = self.facts[node.id], later.facts.get(node.id)
            if after is None:
                faults.append(f"{node.id}, which was {node.state}, is gone")
                continue
            faults += [f"{node.id}: {it} was {before[it]}, is {after[it]}" for it in before if before[it] != after[it]]
        expect(not faults, "\n".join(faults))


def full_name(pod: Json) -> str:
    """A node's ID is in the name of its pod, of its launcher or of their namespace."""
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def life(pod: Json) -> Json:
    """Changes if the pod is replaced, deleted, let in or restarted."""
    return {
        "uid": pod["metadata"]["uid"],
        "deleted": pod["metadata"].get("deletionTimestamp"),
        "gates": pod["spec"].get("schedulingGates"),
        "phase": pod["status"]["phase"],
        "containers": [it.get("containerID") for it in dig(pod, "status").get("containerStatuses", [])],
    }
