"""A bad link to the lab's API server: a relay on loopback, and seeded weather for it."""

import asyncio
import json
import random
import socket
import struct
import threading
import time
from asyncio import StreamReader, StreamWriter
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from drive import call

LAB = Path(__file__).resolve().parents[1] / "lab"
SLOW_BYTES_A_SECOND = 300_000


class Relay:
    def __init__(self) -> None:
        config = json.loads(call("kubectl", "config", "view", "--minify", "-o", "json"))
        self._upstream = urlsplit(config["clusters"][0]["cluster"]["server"])
        self._loop = asyncio.new_event_loop()
        self._clients: set[StreamWriter] = set()
        self._silent: set[StreamWriter] = set()
        # "good", "refuse", "stall" or "slow".
        self.link = "good"
        server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, limit=1 << 18))
        self.flags = ["--server", f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def reset(self) -> None:
        """Ends every connection with a reset."""
        self._loop.call_soon_threadsafe(self._reset_all)

    def silence(self) -> None:
        """The connections that there are now pass nothing more, and say nothing of it."""
        self._loop.call_soon_threadsafe(lambda: self._silent.update(self._clients))

    def _reset_all(self) -> None:
        for client in self._clients - self._silent:
            _reset(client)

    async def _serve(self, from_client: StreamReader, client: StreamWriter) -> None:
        self._clients.add(client)
        with suppress(OSError):
            if self.link != "refuse":
                from_server, server = await asyncio.open_connection(self._upstream.hostname, self._upstream.port)
                ways = [self._carry(from_client, server, client), self._carry(from_server, client, client)]
                await asyncio.gather(*ways)
        _reset(client)
        self._clients.discard(client)
        self._silent.discard(client)

    async def _carry(self, source: StreamReader, sink: StreamWriter, client: StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 16):
                while self.link == "stall":
                    await asyncio.sleep(0.05)
                if client not in self._silent:
                    sink.write(data)
                    await sink.drain()
                if self.link == "slow":
                    await asyncio.sleep(len(data) / SLOW_BYTES_A_SECOND)
        if client in self._silent:
            await asyncio.sleep(60)
        sink.close()


def _reset(client: StreamWriter) -> None:
    with suppress(OSError):
        client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.transport.abort()


@contextmanager
def weather(relay: Relay, seed: int, restart_every: float) -> Iterator[Counter[str]]:
    """One fault after another, a few good seconds apart. It gives a count of each."""
    dice, counts, is_over = random.Random(seed), Counter[str](), threading.Event()

    def blow() -> None:
        restarted = time.monotonic() - restart_every / 2
        while not is_over.wait(dice.uniform(1, 5)):
            (fault,) = dice.choices(["reset", "refuse", "stall", "slow", "silence"], [4, 3, 3, 3, 1])
            seconds = dice.uniform(0.5, 5)
            if time.monotonic() - restarted > restart_every:
                fault = "restart"
            counts[fault] += 1
            # As a load balancer does, it refuses until a server that restarts is ready.
            relay.link = {"reset": "good", "silence": "good", "restart": "refuse"}.get(fault, fault)
            if fault == "restart":
                call(LAB, "restart-apiserver")
                restarted = time.monotonic()
            elif fault == "silence":
                relay.silence()
            elif fault in ("reset", "refuse"):
                relay.reset()
            is_over.wait(seconds if relay.link == fault else 0)
            relay.link = "good"

    thread = threading.Thread(target=blow, daemon=True)
    thread.start()
    try:
        yield counts
    finally:
        is_over.set()
        thread.join()
