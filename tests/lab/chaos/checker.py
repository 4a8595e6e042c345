"""Judges a history by the promises in the manual. It knows the objects' fields, and none of the keeper's code."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from chaos.history import Change
from standins.api import Json, dig

# A gate that was planned under the old limit may open this long after the keeper has reported the new one.
IN_FLIGHT_SECONDS = 5


@dataclass
class Limit:
    generation: int
    nodes: int
    # When the keeper first reported a later generation.
    superseded: float | None = None


@dataclass
class Checker:
    """`per_user` is the limit of a PoolQuota over all pools. `released` has when each held node was let go."""

    per_user: int
    released: dict[str, float]
    faults: list[str] = field(default_factory=list)
    gates: int = 0
    _limits: dict[str, list[Limit]] = field(default_factory=dict)
    _running: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    _holders: dict[str, tuple[str, str]] = field(default_factory=dict)
    _lost: set[str] = field(default_factory=set)

    def judge(self, changes: Iterable[Change]) -> list[str]:
        for change in changes:
            if change.kind == "Pool":
                self._pool(change)
            elif self._pool_of(change.object):
                self._node(change)
        return self.faults

    def _pool_of(self, node: Json) -> str | None:
        """A pool here has the namespace of its own name."""
        namespace: str = node["metadata"]["namespace"]
        return namespace if namespace in self._limits else None

    def _pool(self, change: Change) -> None:
        metadata = change.object["metadata"]
        limits = self._limits.setdefault(metadata["name"], [])
        if change.gone:
            # Its nodes stop counting: a pool that takes its place starts with a new namespace.
            limits.clear()
            self._running = {uid: place for uid, place in self._running.items() if place[0] != metadata["name"]}
            return
        if not limits or limits[-1].generation != metadata["generation"]:
            limits.append(Limit(metadata["generation"], int(change.object["spec"]["limits"]["nodes"])))
        for condition in dig(change.object, "status").get("conditions", []):
            for limit in limits:
                if limit.generation < condition["observedGeneration"] and limit.superseded is None:
                    limit.superseded = change.at

    def _node(self, change: Change) -> None:
        metadata = change.object["metadata"]
        uid, name, pool = metadata["uid"], metadata["name"], metadata["namespace"]
        notes = dig(metadata, "annotations")
        holder = notes.get("nodepool.dev/holder")
        if holder:
            now = (holder, notes.get("nodepool.dev/request-id", ""))
            if self._holders.setdefault(uid, now) != now:
                self.faults.append(f"{name} had two holders: {self._holders[uid]} and {now}")
        ending = change.gone or "deletionTimestamp" in metadata
        if ending and change.at < self.released.get(name, 0) and name not in self._lost:
            self._lost.add(name)
            self.faults.append(f"the held node {name} was lost")

        before = self._running.pop(uid, None)
        if change.gone or not is_running(change) or not self._limits[pool]:
            return
        self._running[uid] = (pool, holder)
        if before is None:
            self.gates += 1
            recent = change.at - IN_FLIGHT_SECONDS
            limit = max(it.nodes for it in self._limits[pool] if it.superseded is None or it.superseded > recent)
            used = Counter(place[0] for place in self._running.values())[pool]
            if used > limit:
                self.faults.append(f"the gate of {name} opened over a limit: {used} nodes in {pool}, of {limit}")
        if holder and before != (pool, holder):
            used = Counter(place[1] for place in self._running.values())[holder]
            if used > self.per_user:
                self.faults.append(f"{name} took {holder} over their quota: {used} nodes, of {self.per_user}")


def is_running(change: Change) -> bool:
    if change.kind == "NodeSandbox":
        stuck = json.loads(dig(change.object, "metadata", "annotations").get("nodepool.dev/stuck", "{}"))
        return "namespace" in dig(change.object, "status") and not stuck.get("empty")
    finished = dig(change.object, "status").get("phase") in ("Succeeded", "Failed")
    return not change.object["spec"].get("schedulingGates") and not finished
