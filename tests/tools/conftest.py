import asyncio
import threading

import anyio
import pytest

from frameweave.combinators import Call
from frameweave.tools import SyncCall, tool


class Gate:
    """Tools that wait until they are let go, and a record of what became of each call."""

    def __init__(self):
        self.started, self.stopped = [], []
        self.opened = asyncio.Event()
        self.unlocked = threading.Event()
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @tool
    async def wait(self, call: Call, label: str = ""):
        self._note(self.started, label)
        try:
            await call.progress("waiting")
            await self.opened.wait()
        except asyncio.CancelledError:
            self._note(self.stopped, label)
            raise
        return label

    @tool
    def block(self, call: SyncCall, label: str = ""):
        self._loop.call_soon_threadsafe(self._note, self.started, label)
        self.unlocked.wait(60)
        if call.cancelled and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._note, self.stopped, label)
        return label

    async def until(self, *, started=0, stopped=0):
        with anyio.fail_after(90):
            while len(self.started) < started or len(self.stopped) < stopped:
                self._changed.clear()
                await self._changed.wait()

    def _note(self, record, label):
        record.append(label)
        self._changed.set()


@pytest.fixture
async def gate():
    gate = Gate()
    yield gate
    gate.unlocked.set()
