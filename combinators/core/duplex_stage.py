"""A duplex as a stage of a flow."""

from collections.abc import Callable
from typing import Any

from frameweave.frames import Abort, Frame, Request
from frameweave.frames.errors import wrap_stop_exception

from ..engine.inputs import read_buffer
from ..engine.worker import Ports
from ..runtime.dispatcher import Dispatcher
from ..runtime.pending_call import PendingCall
from ..runtime.recent_keys import RecentKeys
from .connection import dispatcher_of

_ABORTS_REMEMBERED = 1024


async def serve_as_stage(open_duplex: Callable[..., Any], ports: Ports) -> None:
    """Requests are answered. Every other frame goes on at once, ahead of replies not yet made."""
    connection = await ports.cleanup.enter_async_context(open_duplex(grace=ports.grace))
    dispatcher = ports.node.dispatcher = dispatcher_of(connection)
    outbox = dispatcher.outbox
    ports.node.holding = lambda: bool(
        dispatcher.calls or outbox.frames or not outbox.handover.parked
    )
    intake = ports.spawn(_Intake(ports, dispatcher).run)
    ports.cleanup.callback(intake.cancel)
    await read_buffer(outbox, ports.chain)


class _Intake:
    def __init__(self, ports: Ports, dispatcher: Dispatcher) -> None:
        self._ports = ports
        self._dispatcher = dispatcher
        self._aborts = RecentKeys(_ABORTS_REMEMBERED)

    async def run(self) -> None:
        buffer, dispatcher = self._ports.buffer, self._dispatcher
        try:
            while await buffer.wait():
                # Looked at before it is taken, so that a scan shows it waiting on the edge.
                if isinstance(buffer.frames[0], Request):
                    await dispatcher.room()
                elif not buffer.frames[0].is_control:
                    await dispatcher.outbox.room()
                if buffer.frames:
                    await self._accept(buffer.take())
                await self._ports.pace()
        except Exception as error:
            dispatcher.outbox.end(wrap_stop_exception(error))
            return
        dispatcher.end_ticks()
        await dispatcher.idle()
        dispatcher.outbox.end(buffer.error)

    async def _accept(self, frame: Frame) -> None:
        dispatcher, outbox = self._dispatcher, self._dispatcher.outbox
        if isinstance(frame, Request):
            dispatcher.admit(PendingCall(frame, outbox))
            return
        outbox.push(frame)
        if frame.is_control:
            # A second copy, from a slower branch, would end calls that came after the first.
            if not isinstance(frame, Abort) or self._aborts.add(frame.id):
                dispatcher.obey(frame)
            await outbox.room()
