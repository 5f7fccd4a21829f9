"""An HTTP server on loopback that answers with the very bytes a test gives it."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from frameweave.frames import Message, ModelCall, ToolSpec

HI = (Message("user", "hi"),)
TOOLS = tuple(ToolSpec(name, "Sums.", {"type": "object"}) for name in ("add", "sub"))


@dataclass
class Response:
    chunks: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    broken: bool = False


def plain(body, status=200, headers=None):
    text = body if isinstance(body, str) else json.dumps(body)
    return Response([text], status, {"content-type": "application/json", **(headers or {})})


def event(item):
    if isinstance(item, str | bytes):
        return item
    name = f"event: {item['type']}\n" if "type" in item else ""
    return f"{name}data: {json.dumps(item, ensure_ascii=False)}\n\n"


def sse(items, broken=False):
    return Response(map(event, items), headers={"content-type": "text/event-stream"}, broken=broken)


async def ask(model, messages=HI, *, on_progress=None, **fields):
    async with model.open() as conn:
        return await conn.call(ModelCall(tuple(messages), **fields), on_progress=on_progress)


class ModelServer:
    """Gives `responses` in turn, and repeats the last. None hangs up; a function gets the body."""

    def __init__(self):
        self.responses, self.bodies, self.headers, self.paths = [], [], [], []
        self.connections = 0
        self.client_left = asyncio.Event()
        self._handlers = set()

    def answer(self, *responses):
        self.responses = list(responses)

    @asynccontextmanager
    async def running(self, tls=None):
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls) as listener:
            scheme = "https" if tls else "http"
            self.url = f"{scheme}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            try:
                yield self
            finally:
                for handler in self._handlers:
                    handler.cancel()
                await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._handlers.add(asyncio.current_task())
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while await self._exchange(reader, writer):
                pass
        self.client_left.set()
        writer.close()

    async def _exchange(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
        body = json.loads(await reader.readexactly(int(headers["content-length"])))
        self.paths.append(first.split()[1])
        self.headers.append(headers)
        self.bodies.append(body)
        response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        response = response(body) if callable(response) else response
        if response is None:
            return False
        head = "".join(f"{k}: {v}\r\n" for k, v in response.headers.items())
        writer.write(
            f"HTTP/1.1 {response.status} X\r\n{head}transfer-encoding: chunked\r\n\r\n".encode()
        )
        for chunk in filter(None, response.chunks):  # An empty one would end the body.
            data = chunk.encode() if isinstance(chunk, str) else chunk
            writer.write(b"%x\r\n%s\r\n" % (len(data), data))
            await writer.drain()
            await asyncio.sleep(0)
        if not response.broken:
            writer.write(b"0\r\n\r\n")
        return not response.broken
