"""KubeVirt's subresource API, of which only discovery and port forwarding are here.

Only the API server can connect, with its front-proxy certificate, and it has authorized the user by then.
"""

import asyncio
import functools
import json
import logging
import re
import ssl
from asyncio import StreamReader, StreamWriter
from http import HTTPStatus
from pathlib import Path

from standins.api import FAILURES, ApiError, Client, Json, dig
from standins.control import Key
from standins.kubevirt import websocket
from standins.kubevirt.objects import vmi_path

GROUP_VERSION = "subresources.kubevirt.io/v1"
SUBPROTOCOL = "plain.kubevirt.io"
DIAL_SECONDS = 10
PORT_FORWARD = re.compile(
    rf"/apis/{re.escape(GROUP_VERSION)}/namespaces/(?P<namespace>[-a-z0-9]+)/virtualmachine(?:instance)?s"
    r"/(?P<name>[-.a-z0-9]+)/portforward/(?P<port>\d{1,5})(?:/tcp)?"
)
DISCOVERY = {
    "apiVersion": "v1",
    "kind": "APIResourceList",
    "groupVersion": GROUP_VERSION,
    "resources": [
        {"name": f"{parent}/portforward", "singularName": "", "namespaced": True, "kind": "", "verbs": []}
        for parent in ("virtualmachines", "virtualmachineinstances")
    ],
}


async def serve(client: Client, pki: Path, address: str, port: int) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "front-proxy-ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    # The API server's certificate has this Service's name too.
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    server = await asyncio.start_server(functools.partial(handle, client), address, port, ssl=tls)
    await server.serve_forever()


async def handle(client: Client, reader: StreamReader, writer: StreamWriter) -> None:
    try:
        await answer(client, reader, writer)
    except ApiError as error:
        reason = HTTPStatus(error.code).phrase.replace(" ", "").replace("Server", "")
        failure = {"status": "Failure", "code": error.code, "reason": reason, "message": str(error)}
        respond(writer, error.code, {"apiVersion": "v1", "kind": "Status"} | failure)
    except (*FAILURES, asyncio.IncompleteReadError) as error:
        logging.warning("serving a subresource: %s", error)
    finally:
        writer.close()


async def answer(client: Client, reader: StreamReader, writer: StreamWriter) -> None:
    request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    method, target, _ = request.split()
    path = target.partition("?")[0]
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    if path == f"/apis/{GROUP_VERSION}":
        respond(writer, 200, DISCOVERY)
        return
    route = PORT_FORWARD.fullmatch(path)
    if method != "GET" or route is None:
        raise refusal(404, f"the stand-in for KubeVirt does not serve {method} {path}")
    if headers.get("upgrade", "").lower() != "websocket" or "sec-websocket-key" not in headers:
        raise refusal(400, "the client is not using the websocket protocol")

    guest = await dial(client, Key(route["namespace"], route["name"]), int(route["port"]))
    upgrade = {
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Accept": websocket.accept_key(headers["sec-websocket-key"]),
    }
    if SUBPROTOCOL in re.split(r",\s*", headers.get("sec-websocket-protocol", "")):
        upgrade["Sec-WebSocket-Protocol"] = SUBPROTOCOL
    write_head(writer, 101, upgrade)
    await websocket.relay((reader, writer), guest)


async def dial(client: Client, key: Key, port: int) -> tuple[StreamReader, StreamWriter]:
    vmi = await asyncio.to_thread(client.get, vmi_path(key))
    status = dig(vmi, "status")
    # The address of a guest that has ended may be another's by now.
    if status.get("phase") != "Running":
        raise refusal(400, "no network interfaces are present")
    try:
        return await asyncio.wait_for(asyncio.open_connection(status["interfaces"][0]["ipAddress"], port), DIAL_SECONDS)
    except (OSError, OverflowError, asyncio.TimeoutError) as error:
        raise refusal(500, f"dialing VM: {str(error) or 'timed out'}") from error


def refusal(code: int, message: str) -> ApiError:
    return ApiError({"code": code, "message": message})


def respond(writer: StreamWriter, code: int, body: Json) -> None:
    data = json.dumps(body).encode()
    write_head(
        writer, code, {"Content-Type": "application/json", "Content-Length": str(len(data)), "Connection": "close"}
    )
    writer.write(data)


def write_head(writer: StreamWriter, code: int, headers: dict[str, str]) -> None:
    lines = [f"HTTP/1.1 {code} {HTTPStatus(code).phrase}", *(f"{name}: {value}" for name, value in headers.items())]
    writer.write("\r\n".join([*lines, "", ""]).encode())
