import anyio
import pytest

from frameweave import CallError, Duplex, End, Start, Text, ToolCall
from tests.clocks import virtual

asyncio_only = pytest.mark.parametrize("anyio_backend", [("asyncio", virtual("asyncio"))])
real_clock = pytest.mark.parametrize(
    "anyio_backend",
    ["asyncio", "trio", ("asyncio", {"use_uvloop": True})],
    ids=["asyncio", "trio", "uvloop"],
)


def texts(count, prefix=""):
    return [Text(f"{prefix}{n}") for n in range(count)]


def words(frames):
    return [frame.text for frame in frames if isinstance(frame, Text)]


def turn(*body, stream_id=None):
    """A turn of frames, in which a string is a user's text."""
    frames = [Text(x, "user", stream_id=stream_id) if isinstance(x, str) else x for x in body]
    return [Start(stream_id=stream_id), *frames, End(stream_id=stream_id)]


async def same(frame):
    await anyio.lowlevel.checkpoint()
    return frame


async def read_until_error(flow):
    got = []
    async with flow.stream() as out:
        try:
            async for frame in out:
                got.append(frame)
        except Exception as error:
            return got, error
    raise AssertionError("the flow ended cleanly")


class Worker(Duplex):
    """Sleeps, reports progress or fails, as its arguments say, and notes what it did."""

    accepts = (ToolCall,)

    def __init__(self, **options):
        super().__init__(**options)
        self.started, self.cleaned, self.peak = [], [], 0

    async def handle(self, request, call):
        self.started.append(request.name)
        self.peak = max(self.peak, len(self.started) - len(self.cleaned))
        try:
            for n in range(request.arguments.get("progress", 0)):
                await call.progress(str(n))
            for _ in range(request.arguments.get("ticks", 0)):
                await call.tick()
            await anyio.sleep(request.arguments.get("sleep", 0))
            if "raise" in request.arguments:
                raise request.arguments["raise"]
            if "code" in request.arguments:
                raise CallError(request.arguments["code"], "as asked", retryable=True)
            return request.name
        finally:
            self.cleaned.append(request.name)
