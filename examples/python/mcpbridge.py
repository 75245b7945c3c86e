"""Attaches a server of the official `mcp` package to an mcpbridge. Copy this file into your project.

    from mcpbridge import Host

    host = Host(server, name="notes")
    host.run()

It needs Python 3.11, `mcp` 1.x and `websockets` 15 or later. docs/protocol.md describes the frames.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import os
import random
import secrets
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.server.fastmcp import Context, FastMCP
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.shared.context import RequestContext
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCMessage
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.typing import Subprotocol

Json = dict[str, Any]

SESSION = "ai.opencode/sessionID"
CALL = "mcpbridge/call"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
BRIDGE_NOTIFICATION = "notifications/mcpbridge/"
EVENT_NOT_FOUND = -32023

MIN_WAIT_SECONDS = 0.25
MAX_WAIT_SECONDS = 30.0
STABLE_SECONDS = 10.0  # A socket that lasts this long makes the wait start small again.
MAX_EVENT_BYTES = 255 << 10
MAX_BUFFER_BYTES = 64 << 20

log = logging.getLogger("mcpbridge")


class RefusedError(Exception):
    """The bridge has refused the host for a reason that dialling again cannot mend, such as a wrong token."""


@dataclass(frozen=True)
class Caller:
    """The agent behind a call."""

    session: str  # its conversation
    principal: str  # the name of its credential
    location: str | None  # its workspace


def caller(context: Context[Any, Any, Any] | RequestContext[Any, Any, Any]) -> Caller:
    """Returns who has called, from a handler's context."""
    request = context.request_context if isinstance(context, Context) else context
    meta = request.meta.model_dump() if request.meta else {}
    return Caller(meta.get(SESSION, ""), meta.get("mcpbridge/caller", ""), meta.get("mcpbridge/location"))


@dataclass(frozen=True)
class _Event:
    data: str  # as JSON
    timestamp: str
    audience: str | None


class EventType:
    """A type of event, with its latest events, which a bridge that was away can still read."""

    def __init__(self, listed: Json, replay: int) -> None:
        self.listed = listed
        self._replay = replay
        self._prefix = secrets.token_hex(8) + "."  # It keeps cursors and IDs apart from those before a restart.
        self._events: deque[_Event] = deque()
        self._bytes = 0
        self._dropped = 0  # The first event in the buffer has the number after this.
        self._wakeups: set[asyncio.Event] = set()

    def emit(self, data: Json, *, session: str | None = None) -> None:
        """Emits an event for all subscribers, or for those of one session. Call it on the event loop's thread."""
        encoded = json.dumps(data, allow_nan=False)
        if not encoded.startswith("{") or len(encoded) > MAX_EVENT_BYTES:
            raise ValueError("an event's data must be a JSON object of at most 255 KiB")
        if session == "":
            raise ValueError("an event's session must not be empty")
        self._events.append(_Event(encoded, datetime.now(UTC).isoformat(), session))
        self._bytes += len(encoded)
        while len(self._events) > self._replay or self._bytes > MAX_BUFFER_BYTES:
            self._bytes -= len(self._events.popleft().data)
            self._dropped += 1
        for wakeup in self._wakeups:
            wakeup.set()

    @property
    def _newest(self) -> int:
        return self._dropped + len(self._events)

    def _position(self, cursor: str | None) -> int:
        """Returns the number of the event that a cursor follows. One from before a restart comes before all."""
        if cursor is None:
            return self._newest
        number = cursor.removeprefix(self._prefix)
        return int(number) if number != cursor and number.isdecimal() and int(number) <= self._newest else -1

    async def stream(self, request: Json, connection: "_Connection") -> None:
        """Serves events/stream until it is cancelled."""
        params = request["params"]
        session = params.get("_meta", {}).get(SESSION)
        wanted = (params.get("arguments") or {}).items()
        heartbeat_ms = params.get("heartbeatMs", 30_000)
        position = self._position(params.get("cursor"))

        async def send(kind: str, fields: Json, audience: str | None = None) -> None:
            meta = {SUBSCRIPTION: request["id"]} | ({SESSION: audience} if audience else {})
            fields = fields | {"cursor": f"{self._prefix}{position}", "_meta": meta}
            await connection.send({"method": f"notifications/events/{kind}", "params": fields})

        wakeup = asyncio.Event()
        self._wakeups.add(wakeup)
        try:
            heartbeat_at = 0.0
            for turn in itertools.count():
                wakeup.clear()
                truncated = position < self._dropped
                if truncated or turn == 0:
                    position = max(position, self._dropped)
                    await send("active", {"truncated": truncated, "heartbeatMs": heartbeat_ms})
                elif position < self._newest:
                    event = self._events[position - self._dropped]
                    position += 1
                    data = json.loads(event.data)
                    is_for_others = event.audience and session and event.audience != session
                    if not is_for_others and all(data.get(key) == value for key, value in wanted):
                        fields = {"eventId": f"{self._prefix}{position}", "name": params["name"], "data": data}
                        await send("event", fields | {"timestamp": event.timestamp}, event.audience)
                elif time.monotonic() >= heartbeat_at:  # A heartbeat says that nothing waits, so it is sent only here.
                    await send("heartbeat", {})
                    heartbeat_at = time.monotonic() + heartbeat_ms / 1000
                else:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(wakeup.wait(), heartbeat_at - time.monotonic())
        finally:
            self._wakeups.discard(wakeup)


class Host:
    """Keeps a server attached to a bridge. Agents see its tools as `<name>_<tool>`.

    The bridge's URL defaults to MCPBRIDGE_BRIDGE, or else http://127.0.0.1:7777. The token defaults to
    MCPBRIDGE_TOKEN, or else the token file of a bridge on this machine. A function is called before each dial.
    """

    def __init__(
        self,
        server: FastMCP[Any] | Server[Any, Any],
        *,
        name: str,
        bridge: str | None = None,
        token: str | Callable[[], str] | None = None,
        location: str | None = None,
        sessions: list[str] | None = None,
    ) -> None:
        # FastMCP has no public way to run on streams of one's own.
        self._server = server._mcp_server if isinstance(server, FastMCP) else server
        self._bridge = (bridge or os.environ.get("MCPBRIDGE_BRIDGE") or "http://127.0.0.1:7777").rstrip("/")
        if urlsplit(self._bridge).scheme not in ("http", "https"):
            raise ValueError("the bridge's address is a base URL such as http://127.0.0.1:7777")
        self._is_local = urlsplit(self._bridge).hostname in ("127.0.0.1", "::1", "localhost")
        self._token = token
        query: Json = {"name": name, "instance": secrets.token_hex(8), "location": location or ""}
        if sessions is not None:
            query["session"] = sessions or [""]
        self._url = f"ws{self._bridge.removeprefix('http')}/attach?{urlencode(query, doseq=True)}"
        self._event_types: dict[str, EventType] = {}

    def event(self, name: str, *, description: str = "", schema: Json | None = None, replay: int = 10_000) -> EventType:
        """Adds a type of event, before the host runs. A subscriber's arguments select by the fields of the data."""
        listed = {
            "name": name,
            "description": description,
            "delivery": ["push"],
            "inputSchema": {"type": "object"},
            "payloadSchema": schema or {"type": "object"},
        }
        self._event_types[name] = EventType(listed, replay)
        return self._event_types[name]

    def run(self) -> None:
        """Serves until Ctrl-C. In a program that has an event loop, make a task of serve instead."""
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(self.serve())

    async def serve(self) -> None:
        """Serves until it is cancelled, and dials again whenever the socket ends. It may raise RefusedError."""
        wait = 0.0
        while True:
            began = time.monotonic()
            problem = await self._serve_socket()
            if time.monotonic() - began >= STABLE_SECONDS:
                wait = 0
            wait = min(max(2 * wait, MIN_WAIT_SECONDS), MAX_WAIT_SECONDS)
            log.warning("not attached to %s, and will dial again: %s", self._bridge, problem)
            await asyncio.sleep(random.uniform(wait / 2, wait))

    async def _serve_socket(self) -> str:
        """Serves one socket, and returns why it has ended."""
        try:
            token = self._find_token()
            socket = await connect(
                self._url,
                subprotocols=[Subprotocol("mcp")],
                additional_headers={"Authorization": f"Bearer {token}"} if token else {},
                proxy=None if self._is_local else True,
                max_size=None,  # The bridge has a limit of its own.
            )
        except InvalidStatus as error:
            if error.response.status_code < 500 and error.response.status_code != 429:
                raise RefusedError(str(error)) from None
            return str(error)
        except (OSError, InvalidHandshake) as error:
            return str(error)
        connection = _Connection(socket, self._event_types)
        async with socket:
            await connection.serve(self._server)
        code, reason = socket.close_code or 0, socket.close_reason or "the connection was lost"
        token_can_be_renewed = code == 4401 and connection.attached and callable(self._token)
        if 4400 <= code < 4500 and not token_can_be_renewed:
            raise RefusedError(f"the bridge refused this host: {reason}")
        return reason

    def _find_token(self) -> str:
        token = self._token() if callable(self._token) else self._token or os.environ.get("MCPBRIDGE_TOKEN", "")
        if not token and self._is_local:
            with contextlib.suppress(FileNotFoundError):
                token = (_data_directory() / "token").read_text("utf-8-sig")
        token = token.strip()
        if not token.isascii() or not token.isprintable():  # The error of websockets would quote it.
            raise ValueError("a token is one line of ASCII text")
        return token


def _data_directory() -> Path:
    if given := os.environ.get("MCPBRIDGE_DATA"):
        return Path(given)
    config = {"win32": os.environ.get("APPDATA"), "darwin": Path.home() / "Library/Application Support"}
    return Path(config.get(sys.platform, os.environ.get("XDG_CONFIG_HOME")) or Path.home() / ".config") / "mcpbridge"


class _Connection:
    """One socket, with a session of the server on it. It answers what the SDK does not know."""

    def __init__(self, socket: ClientConnection, event_types: dict[str, EventType]) -> None:
        self.attached = False
        self._socket = socket
        self._event_types = event_types
        self._streams: dict[object, asyncio.Task[None]] = {}  # by the id of the request
        self._call_tags: dict[str, Json] = {}  # by the id of the request, as text
        self._initialize_id: object = None

    async def serve(self, server: Server[Any, Any]) -> None:
        """Returns when the socket has ended, which cancels the calls in flight."""
        to_server, server_reads = anyio.create_memory_object_stream[SessionMessage | Exception]()
        server_writes, from_server = anyio.create_memory_object_stream[SessionMessage]()
        options = server.create_initialization_options(NotificationOptions(True, True, True))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(server.run(server_reads, server_writes, options))
            tasks.create_task(self._write(from_server))
            with to_server, contextlib.suppress(ConnectionClosed):
                async for frame in self._socket:
                    await self._receive(json.loads(frame), to_server, tasks)
            for stream in self._streams.values():
                stream.cancel()

    async def send(self, message: Json) -> None:
        with contextlib.suppress(ConnectionClosed):  # The reader sees that too, and ends the session.
            await self._socket.send(json.dumps({"jsonrpc": "2.0"} | message))

    async def _receive(
        self, message: Json, to_server: MemoryObjectSendStream[SessionMessage | Exception], tasks: asyncio.TaskGroup
    ) -> None:
        method, request_id, params = message.get("method", ""), message.get("id"), message.get("params") or {}
        if method == BRIDGE_NOTIFICATION + "attached":
            self.attached = True
            log.info("attached")
        elif method == BRIDGE_NOTIFICATION + "withheld":
            log.warning("agents do not get %r: %s", params["name"], params["reason"])
        elif method.startswith(BRIDGE_NOTIFICATION):
            pass  # The SDK would warn of it at length.
        elif method == "events/list":
            events = [event_type.listed for event_type in self._event_types.values()]
            await self.send({"id": request_id, "result": {"events": events}})
        elif method == "events/stream" and params["name"] in self._event_types:
            self._streams[request_id] = tasks.create_task(self._event_types[params["name"]].stream(message, self))
        elif method == "events/stream":
            await self.send({"id": request_id, "error": {"code": EVENT_NOT_FOUND, "message": "No such event type."}})
        elif method == "notifications/cancelled" and params["requestId"] in self._streams:
            self._streams.pop(params["requestId"]).cancel()
            await self.send({"id": params["requestId"], "result": {}})
        elif not method and request_id is None:
            log.warning("the bridge refused a message: %s", message["error"]["message"])
        else:
            meta = params.get("_meta", {})
            if method == "initialize":
                self._initialize_id = request_id
            if request_id is not None and CALL in meta:
                self._call_tags[str(request_id)] = {key: meta[key] for key in (CALL, SESSION) if key in meta}
            await to_server.send(SessionMessage(JSONRPCMessage.model_validate(message)))

    async def _write(self, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with from_server:
            async for outgoing in from_server:
                message = outgoing.message.model_dump(mode="json", by_alias=True, exclude_none=True)
                related_id = getattr(outgoing.metadata, "related_request_id", None)
                if "method" not in message:
                    self._call_tags.pop(str(message["id"]), None)
                elif tags := self._call_tags.get(str(related_id)):
                    # The tags tell the bridge which agent a log or a question is for.
                    message.setdefault("params", {}).setdefault("_meta", {}).update(tags)
                if "result" in message and message["id"] == self._initialize_id and self._event_types:
                    message["result"]["capabilities"].setdefault("extensions", {})[
                        "io.modelcontextprotocol/events"
                    ] = {}
                await self.send(message)
