"""Event loops whose clocks jump ahead whenever every task is waiting."""

import asyncio
import selectors

import anyio
import pytest
import trio.testing


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        events = super().select(None if timeout is None else 0)
        if timeout and not events:
            self.now += timeout
        return events


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_JumpingSelector())

    def time(self):
        return self._selector.now


def virtual(backend):
    """The options that give an anyio backend a virtual clock."""
    if backend == "asyncio":
        return {"loop_factory": VirtualLoop}
    return {"clock": trio.testing.MockClock(autojump_threshold=0)}


def run_virtually(backend, main, *args):
    if backend == "trio":  # The oldest anyio that we allow drops trio's options.
        return trio.run(main, *args, **virtual(backend))
    return anyio.run(main, *args, backend=backend, backend_options=virtual(backend))


async def rest():
    """On a virtual clock, this returns only when nothing else can run."""
    await anyio.sleep(0.001)


@pytest.fixture(params=["asyncio", "trio"], name="anyio_backend")
def both_libraries(request):
    """Import this into a conftest to run its async tests on both libraries, on a virtual clock."""
    return request.param, virtual(request.param)
