"""A small Kubernetes API client."""

import base64
import copy
import http.client
import json
import select
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

WATCH_SECONDS = 300


class ApiError(Exception):
    """The API server's refusal."""

    def __init__(self, status: Json) -> None:
        super().__init__(status.get("message", status))
        self.code: int = status.get("code", 500)


# What a call raises when trying again later may help.
FAILURES = (ApiError, OSError, http.client.HTTPException, json.JSONDecodeError)


def now(fraction: str = "") -> str:
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z", time.gmtime())


def dig(value: object, *keys: str) -> Json:
    """The object at a path, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


class Client:
    """Acts as the only user of a kubeconfig in JSON, over one connection a thread."""

    def __init__(self, kubeconfig: Path) -> None:
        config = json.loads(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._host: str = urlsplit(cluster["server"]).netloc
        self._tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self._headers = {"User-Agent": "lab-stand-in"}
        self._thread = threading.local()
        if "token" in user:
            self._headers["Authorization"] = f"Bearer {user['token']}"
            return
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"]))
            self._tls.load_cert_chain(pair.name)

    def acting_as(self, user: str) -> "Client":
        """A client that impersonates a user, and so has only that user's rights."""
        other = copy.copy(self)
        other._headers = self._headers | {"Impersonate-User": user}
        return other

    def get(self, path: str) -> Json:
        return self._call("GET", path)

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def create(self, path: str, body: Json) -> Json:
        return self._call("POST", path, body)

    def replace(self, path: str, body: Json) -> Json:
        return self._call("PUT", path, body)

    def patch(self, path: str, body: Json, kind: str = "merge") -> Json:
        return self._call("PATCH", path, body, f"application/{kind}-patch+json")

    def delete(self, path: str, uid: str, **options: int) -> None:
        try:
            self._call("DELETE", path, {"preconditions": {"uid": uid}, **options})
        except ApiError as error:
            if error.code not in (404, 409):
                raise

    def watch(self, path: str, query: str, version: str) -> Iterator[Json]:
        """Yields the events after a resource version, until the server ends the watch."""
        connection = self._connect(WATCH_SECONDS + 30)
        options = f"watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"
        try:
            connection.request("GET", f"{path}?{options}&{query}", headers=self._headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(json.load(response))
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"])
                yield event
        finally:
            connection.close()

    def _connect(self, timeout: int) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._host, context=self._tls, timeout=timeout)

    def _call(self, method: str, path: str, body: Json | None = None, content_type: str = "application/json") -> Json:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = self._connect(60)
        connection: http.client.HTTPSConnection = self._thread.connection
        # An idle connection has something to read only when the server has closed it.
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()
        data = None if body is None else json.dumps(body).encode()
        try:
            connection.request(method, path, data, {**self._headers, "Content-Type": content_type})
            response = connection.getresponse()
            answer: Json = json.load(response)
        except FAILURES:
            connection.close()
            raise
        if response.status >= 400:
            raise ApiError(answer)
        return answer
