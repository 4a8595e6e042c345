"""Bad input for one of the lab's replicas, all at once, with honest reviews in between. It ends within a minute."""

import asyncio
import contextlib
import json
import resource
import ssl
import time
from collections.abc import Awaitable

PORT = 8443
# The server's own limit is 10 s.
PATIENCE = 20
CROWD = 700
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def review(extra: str = "0") -> bytes:
    """An update of a pod that holds `extra` twice."""
    pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}], "extra": "EXTRA"}}
    request = {"uid": "u", "operation": "UPDATE", "resource": {"resource": "pods"}, "namespace": "steady"}
    whole = {"request": {**request, "userInfo": {"username": "ann"}, "object": pod, "oldObject": pod}}
    return json.dumps(whole).replace('"EXTRA"', extra).encode()


def head(size: int) -> bytes:
    return b"POST /validate HTTP/1.1\r\nHost: lab\r\nContent-Length: %d\r\n\r\n" % size


def post(body: bytes) -> bytes:
    return head(len(body)) + body


def maps(count: int) -> str:
    """The JSON that takes most memory for its weight."""
    return "[" + ",".join(['{"a":' * 20 + "0" + "}" * 20] * (count // 20)) + "]"


class Flood:
    def __init__(self, address: str) -> None:
        self._address, self._open = address, contextlib.ExitStack()
        # The certificate rotates, and nothing secret is sent.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE
        self._over = False
        self.problems: set[str] = set()

    async def _connect(self, tls: bool = True) -> Stream:
        reader, writer = await asyncio.open_connection(self._address, PORT, ssl=self._tls if tls else None)
        self._open.callback(writer.transport.abort)
        return reader, writer

    async def _ask(self, request: bytes, stream: Stream | None = None) -> str:
        reader, writer = stream or await self._connect()
        writer.write(request)
        headers = (await reader.readuntil(b"\r\n\r\n")).decode()
        size = int(headers.partition("content-length: ")[2].split()[0])
        return headers + (await reader.readexactly(size)).decode()

    async def _expect(self, what: str, answer: Awaitable[str], words: str) -> None:
        try:
            got = await asyncio.wait_for(answer, PATIENCE)
        except (OSError, EOFError, asyncio.TimeoutError) as error:
            got = repr(error)
        if words not in got:
            self.problems.add(f"under a flood, {what} got {got[:200]!r}")

    async def _until_cut(self, stream: Stream, sent: bytes, drip: bytes = b"") -> str:
        reader, writer = stream
        writer.write(sent)
        while not (reader.at_eof() or writer.is_closing()):
            writer.write(drip)
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                await asyncio.wait_for(reader.read(), 2)
        return "cut"

    async def _withhold(self, what: str, count: int, sent: bytes, drip: bytes = b"") -> list[asyncio.Task[None]]:
        streams = (await self._connect(tls=bool(sent)) for _ in range(count))
        return [asyncio.create_task(self._expect(what, self._until_cut(it, sent, drip), "cut")) async for it in streams]

    async def _be_honest(self) -> None:
        kept, count, slowest = await self._connect(), 0, 0.0
        while not self._over:
            for stream, extra in ((kept, "0"), (None, "0"), (kept, json.dumps("x" * 50_000))):
                start = time.monotonic()
                await self._expect("an honest review", self._ask(post(review(extra)), stream), '"allowed":true')
                count, slowest = count + 1, max(slowest, time.monotonic() - start)
            await asyncio.sleep(0.05)
        print(f"{count} honest reviews were sent during a flood; the slowest took {slowest:.2f} s", flush=True)

    async def run(self) -> None:
        with self._open:
            honest = asyncio.create_task(self._be_honest())
            for _ in range(CROWD):
                await self._connect()
            slow = await self._withhold("a silent connection", CROWD, b"")
            slow += await self._withhold("a dripping header", 50, b"POST /validate HTTP/1.1\r\nX: ", b"x")
            slow += await self._withhold("a dripping body", CROWD, head(32_000) + b" " * 31_000, b" ")
            slow += await self._withhold("an unfinished large body", 4, head(8 << 20) + b" " * (7 << 20))
            await asyncio.sleep(4)
            refusals = {
                "an oversized body": (head(1 << 30), "413 Payload Too Large"),
                "deep nesting": (post(review("[" * 9_000 + "]" * 9_000)), "nested more than 127 deep"),
                "too many fields": (post(review(maps(40_000))), "too many fields"),
                "the heaviest review that is allowed": (post(review(maps(30_000))), '"allowed":true'),
            }
            for what, (request, words) in refusals.items():
                await asyncio.gather(*(self._expect(what, self._ask(request), words) for _ in range(4)))
            await asyncio.gather(*slow)
            self._over = True
            await honest


def flood(address: str) -> list[str]:
    """Returns what went wrong."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16_384), most))
    attempt = Flood(address)
    asyncio.run(attempt.run())
    return sorted(attempt.problems)
