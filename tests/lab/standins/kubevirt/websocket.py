"""The server's side of a WebSocket (RFC 6455) that carries a TCP stream."""

import asyncio
import base64
import hashlib
import struct
import time
from asyncio import StreamReader, StreamWriter

CONTINUATION, BINARY, CLOSE, PING, PONG = 0, 2, 8, 9, 10
HANDSHAKE_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
CHUNK = 64 * 1024
# KubeVirt pings this often, and drops a client that sends no pong for this long, whatever else it sends.
PING_SECONDS = 1
PONG_SECONDS = 60


def accept_key(key: str) -> str:
    return base64.b64encode(hashlib.sha1((key + HANDSHAKE_GUID).encode()).digest()).decode()


def frame(opcode: int, payload: bytes = b"") -> bytes:
    first, size = 0x80 | opcode, len(payload)
    if size < 126:
        return struct.pack("!BB", first, size) + payload
    if size < 1 << 16:
        return struct.pack("!BBH", first, 126, size) + payload
    return struct.pack("!BBQ", first, 127, size) + payload


async def read_frame(client: StreamReader) -> tuple[int, bytes]:
    first, second = await client.readexactly(2)
    if not second & 0x80:
        raise ConnectionError("a client's frame must be masked")
    size = second & 0x7F
    if size >= 126:
        size = int.from_bytes(await client.readexactly(2 if size == 126 else 8), "big")
    mask = (await client.readexactly(4) * (size // 4 + 1))[:size]
    payload = int.from_bytes(await client.readexactly(size), "big") ^ int.from_bytes(mask, "big")
    return first & 0x0F, payload.to_bytes(size, "big")


async def relay(client: tuple[StreamReader, StreamWriter], guest: tuple[StreamReader, StreamWriter]) -> None:
    """Runs until either side ends. Like KubeVirt, it has no half-close, and sends no close frame of its own."""
    (from_client, to_client), (from_guest, to_guest) = client, guest

    async def inward() -> None:
        deadline = time.monotonic() + PONG_SECONDS
        while True:
            opcode, payload = await asyncio.wait_for(read_frame(from_client), deadline - time.monotonic())
            if opcode in (BINARY, CONTINUATION):
                to_guest.write(payload)
                await to_guest.drain()
            elif opcode == PONG:
                deadline = time.monotonic() + PONG_SECONDS
            elif opcode == PING:
                to_client.write(frame(PONG, payload))
            elif opcode == CLOSE:
                to_client.write(frame(CLOSE, payload[:2]))
                return

    async def outward() -> None:
        while data := await from_guest.read(CHUNK):
            to_client.write(frame(BINARY, data))
            await to_client.drain()

    async def ping() -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            to_client.write(frame(PING, b"keep alive"))

    tasks = [asyncio.create_task(each) for each in (inward(), outward(), ping())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    to_guest.close()
