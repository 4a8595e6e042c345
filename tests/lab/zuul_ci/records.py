"""Reads ZooKeeper, and is a stand-in for Zuul's scheduler and executor where a test must choose the moment."""

import json
import threading
import time
from typing import Any

from kazoo.client import KazooClient  # type: ignore[import-not-found, unused-ignore]
from kazoo.exceptions import NoNodeError  # type: ignore[import-not-found, unused-ignore]

from standins.api import Json
from zuul_ci.site import ZOOKEEPER, Site


class Records:
    """One ZooKeeper session."""

    def __init__(self, site: Site) -> None:
        files = {"ca": "ca.crt", "certfile": "client.crt", "keyfile": "client.key"}
        paths = {key: str(site.tls / name) for key, name in files.items()}
        self._client = KazooClient(ZOOKEEPER, timeout=40, use_ssl=True, **paths)
        self._client.start(120)
        site.callback(self.close)

    def close(self) -> None:
        self._client.stop()
        self._client.close()

    def names(self, folder: str) -> list[str]:
        return sorted(self._client.get_children(f"/nodepool/{folder}"))

    def get(self, path: str) -> Json:
        """Empty if it has gone."""
        try:
            return dict(json.loads(self._client.get(f"/nodepool/{path}")[0] or "{}"))
        except NoNodeError:
            return {}

    def all(self, folder: str) -> list[Json]:
        return [record for name in self.names(folder) if (record := self.get(f"{folder}/{name}"))]

    def update(self, path: str, **fields: object) -> None:
        self._client.set(f"/nodepool/{path}", json.dumps(self.get(path) | fields).encode())

    def delete(self, path: str) -> None:
        self._client.delete(f"/nodepool/{path}")

    def ask(self, *labels: str, precedence: int = 200, **fields: object) -> str:
        """Returns the request's path."""
        request = {"state": "requested", "state_time": time.time(), "created_time": time.time(), "node_types": labels}
        request |= {"requestor": "stand-in", "relative_priority": 0, "provider": None, "tenant_name": "lab"}
        data = json.dumps(request | fields).encode()
        path = self._client.create(f"/nodepool/requests/{precedence}-", data, sequence=True, makepath=True)
        return str(path).removeprefix("/nodepool/")

    def answer(self, request: str) -> Json:
        """Waits until it is fulfilled or has failed."""
        while True:
            changed = threading.Event()
            data, _ = self._client.get(f"/nodepool/{request}", watch=lambda _, changed=changed: changed.set())
            if (found := dict(json.loads(data)))["state"] in ("fulfilled", "failed"):
                return found
            if not changed.wait(300):
                raise TimeoutError(f"{request} stays {found['state']}")

    def accept(self, request: str) -> dict[str, Any]:
        """Starts a job on a request's nodes. Returns their locks by their paths."""
        answer = self.answer(request)
        if answer["state"] != "fulfilled":
            raise RuntimeError(f"{request} failed")
        locks = {f"nodes/{node}": self._client.Lock(f"/nodepool/nodes/{node}/lock") for node in answer["nodes"]}
        for lock in locks.values():
            lock.acquire(timeout=30)
        self.delete(request)
        for node in locks:
            self.update(node, state="in-use")
        return locks

    def finish(self, locks: dict[str, Any], state: str = "used", **fields: object) -> None:
        for node, lock in locks.items():
            self.update(node, state=state, state_time=time.time(), connection_port=None, **fields)
            lock.release()
