"""The two halves of a controller: caches fed by watches, and a queue of objects to reconcile."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from standins.api import FAILURES, Client, Json

RETRY_SECONDS = 1


class Key(NamedTuple):
    namespace: str
    name: str

    @staticmethod
    def of(item: Json) -> "Key":
        return Key(item["metadata"].get("namespace", ""), item["metadata"]["name"])


class Again(Exception):
    """Asks for another try soon, when what stands in the way is not watched."""


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def start_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


class Cache:
    """A copy of one collection, which reports every object that appears, changes or goes."""

    def __init__(self, client: Client, path: str, on_change: Callable[[Json], None], query: str = "") -> None:
        self.items: dict[Key, Json] = {}
        self._client, self._path, self._query, self._on_change = client, path, query, on_change
        in_background(self._follow)

    def _follow(self) -> None:
        while True:
            try:
                version = self._list()
                while True:
                    version = self._watch(version)
            except FAILURES as error:
                logging.warning("watching %s: %s", self._path, error)
                time.sleep(RETRY_SECONDS)

    def _list(self) -> str:
        listing = self._client.get(f"{self._path}?{self._query}")
        before, self.items = self.items, {Key.of(item): item for item in listing["items"]}
        for item in (before | self.items).values():
            self._on_change(item)
        return str(listing["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        for event in self._client.watch(self._path, self._query, version):
            item = event["object"]
            version = item["metadata"]["resourceVersion"]
            if event["type"] == "BOOKMARK":
                continue
            if event["type"] == "DELETED":
                self.items.pop(Key.of(item), None)
            else:
                self.items[Key.of(item)] = item
            self._on_change(item)
        return version


class WorkQueue:
    """Reconciles each key on one thread at a time, and again if it fails or is added meanwhile."""

    def __init__(self, reconcile: Callable[[Key], None]) -> None:
        self._reconcile = reconcile
        self._ready: queue.SimpleQueue[Key] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._wanted: set[Key] = set()
        self._active: set[Key] = set()
        self._sleeping: set[Key] = set()

    def start(self, workers: int) -> None:
        for _ in range(workers):
            in_background(self._work)

    def add(self, key: Key) -> None:
        with self._lock:
            if key not in self._wanted and key not in self._active:
                self._ready.put(key)
            self._wanted.add(key)

    def _add_later(self, key: Key) -> None:
        def wake() -> None:
            self._sleeping.discard(key)
            self.add(key)

        if key not in self._sleeping:
            self._sleeping.add(key)
            threading.Timer(RETRY_SECONDS, wake).start()

    def _work(self) -> None:
        while True:
            key = self._ready.get()
            with self._lock:
                self._wanted.remove(key)
                self._active.add(key)
            try:
                self._reconcile(key)
            except Again:
                self._add_later(key)
            except FAILURES as error:
                logging.warning("%s/%s: %s", *key, error)
                self._add_later(key)
            except Exception:
                logging.exception("%s/%s cannot be reconciled", *key)
            with self._lock:
                self._active.remove(key)
                if key in self._wanted:
                    self._ready.put(key)
