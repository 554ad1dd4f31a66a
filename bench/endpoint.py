"""A model's endpoint on loopback: Chat Completions with fixed delays, and the bill of a prefix cache."""

import asyncio
import json
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

WRITE_PRICE = 1.25
READ_PRICE = 0.1
# Providers cache no prefix under 1,024 tokens.
LEAST_CACHED_BYTES = 4096


@dataclass
class Request:
    path: str
    agent: str
    body: dict[str, Any]
    arrived: float
    began: float = math.inf

    @property
    def prompt(self) -> bytes:
        """What a model would read, in the order in which providers cache it."""
        parts = [json.dumps(self.body[key]) for key in ("tools", "response_format") if key in self.body]
        for message in self.body["messages"]:
            content = message.get("content") or ""
            parts += [content] if isinstance(content, str) else [part["text"] for part in content]
        return "".join(parts).encode()


@dataclass
class Failure:
    status: int
    body: object


# The assistant's message, or an HTTP error.
Reply = dict[str, Any] | Failure


def says(answer: object) -> Reply:
    return {"role": "assistant", "content": answer if isinstance(answer, str) else json.dumps(answer)}


def shared_bytes(prompts: Sequence[bytes]) -> int:
    return len(os.path.commonprefix(prompts))  # noqa: RUF071 - these are no paths


def sent(requests: Sequence[Request]) -> int:
    return sum(len(request.prompt) for request in requests)


def billed(requests: Sequence[Request]) -> float:
    """Input in bytes at the plain price. A prefix is in the cache once an answer to it has begun."""
    total = 0.0
    for request in requests:
        prompt = request.prompt
        cached = (other.prompt for other in requests if other.began <= request.arrived)
        read = max((shared_bytes([prompt, other]) for other in cached), default=0)
        read = read if read >= LEAST_CACHED_BYTES else 0
        total += read * READ_PRICE + (len(prompt) - read) * WRITE_PRICE
    return total


class Endpoint:
    """Serves while it is entered. An answer begins after `delay` seconds, and ends unless it is held."""

    def __init__(self, answer: Callable[[Request], Reply], delay: float = 0) -> None:
        self.requests: list[Request] = []
        self.in_flight = 0
        self.url = ""
        self._answer, self._delay = answer, delay
        self._free, self._closing = asyncio.Event(), asyncio.Event()
        self._free.set()
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self) -> Self:
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def hold(self) -> None:
        self._loop.call_soon_threadsafe(self._free.clear)

    def release(self) -> None:
        self._loop.call_soon_threadsafe(self._free.set)

    def take(self) -> list[Request]:
        """The requests since the last call."""
        taken, self.requests = self.requests, []
        return taken

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        async with await asyncio.start_server(self._converse, "127.0.0.1", 0, backlog=4096) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            self._listening.set()
            await self._closing.wait()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            method, path, _ = start.split()
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            if method == "POST":
                request = Request(path, headers.get("x-assize-agent", ""), json.loads(body), time.monotonic())
                self.requests.append(request)
                await self._reply(request, writer)
            else:
                # This status sends codex from WebSocket to plain HTTP at once.
                writer.write(head(426 if "upgrade" in headers else 404))
            await writer.drain()
        writer.close()

    async def _reply(self, request: Request, writer: asyncio.StreamWriter) -> None:
        reply = self._answer(request)
        await asyncio.sleep(self._delay)
        request.began = time.monotonic()
        if isinstance(reply, Failure):
            writer.write(head(reply.status) + json.dumps(reply.body).encode())
            return
        tokens = {"prompt_tokens": len(request.prompt) // 4, "completion_tokens": len(str(reply)) // 4}
        reason = "tool_calls" if "tool_calls" in reply else "stop"
        if not request.body.get("stream"):
            whole = {"choices": [{"index": 0, "message": reply, "finish_reason": reason}], "usage": tokens}
            writer.write(head(200) + json.dumps(whole).encode())
            return
        writer.write(head(200, "text/event-stream") + event({"choices": [{"index": 0, "delta": reply}]}))
        self.in_flight += 1
        await self._free.wait()
        self.in_flight -= 1
        end = {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": tokens}
        writer.write(event(end) + b"data: [DONE]\n\n")


def head(status: int, kind: str = "application/json") -> bytes:
    return f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nConnection: close\r\n\r\n".encode()


def event(data: object) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()
