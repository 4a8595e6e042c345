"""Records every version of every pod, sandbox and pool, as the API server's watches report them."""

import threading
import time
from dataclasses import dataclass

from drive import POOLS
from standins.api import FAILURES, ApiError, Client, Json

SOURCES = {"Pod": "/api/v1/pods", "NodeSandbox": "/apis/nodepool.dev/v1alpha1/nodesandboxes", "Pool": POOLS}


@dataclass(frozen=True)
class Change:
    """All kinds are in one etcd, so `version` orders changes across kinds."""

    version: int
    at: float
    kind: str
    object: Json
    gone: bool


class History:
    def __init__(self, api: Client) -> None:
        self._api = api
        self._changes: list[Change] = []
        # Times that a watch could not resume, so that only the state after the gap is known.
        self.gaps = 0
        for kind in SOURCES:
            threading.Thread(target=self._follow, args=(kind,), daemon=True).start()

    def changes(self) -> list[Change]:
        return sorted(self._changes, key=lambda change: (change.version, not change.gone))

    def _follow(self, kind: str) -> None:
        live: dict[str, Json] = {}
        version = ""
        while True:
            try:
                version = version or self._list(kind, live)
                for event in self._api.watch(SOURCES[kind], "", version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self._note(kind, live, event["object"], int(version), event["type"] == "DELETED")
            except FAILURES as error:
                if isinstance(error, ApiError) and error.code == 410:
                    self.gaps += 1
                    version = ""
                time.sleep(0.2)

    def _list(self, kind: str, live: dict[str, Json]) -> str:
        listed = self._api.get(SOURCES[kind])
        found = {item["metadata"]["uid"]: item for item in listed["items"]}
        # Nothing is known of the order within a gap. All of it is put at the gap's end, deletions first.
        version: str = listed["metadata"]["resourceVersion"]
        for uid in live.keys() - found.keys():
            self._note(kind, live, live[uid], int(version), gone=True)
        for item in found.values():
            self._note(kind, live, item, int(version), gone=False)
        return version

    def _note(self, kind: str, live: dict[str, Json], item: Json, version: int, gone: bool) -> None:
        item["metadata"].pop("managedFields", None)
        if gone:
            live.pop(item["metadata"]["uid"], None)
        else:
            live[item["metadata"]["uid"]] = item
        self._changes.append(Change(version, time.monotonic(), kind, item, gone))
