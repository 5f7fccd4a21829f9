"""A duplex as a stage of a flow."""

from collections.abc import Callable
from functools import partial
from typing import Any

from frameweave.frames import Abort, Batch, Frame, Request
from frameweave.frames.errors import wrap_stop_exception
from frameweave.frames.sizes import count_frames

from ..engine.inputs import read_buffer
from ..engine.interruption import Interruption
from ..engine.nodes import GraphNode
from ..engine.worker import Ports
from ..runtime.dispatcher import ABORTED, Dispatcher
from ..runtime.pending_call import PendingCall
from ..runtime.recent_keys import RecentKeys
from .connection import dispatcher_of

_ABORTS_REMEMBERED = 1024


async def serve_as_stage(open_duplex: Callable[..., Any], ports: Ports) -> None:
    """Open a duplex and answer the requests in a flow.

    Every other frame is passed on at once, ahead of replies that are still pending.
    """
    connection = await ports.cleanup.enter_async_context(open_duplex(grace=ports.grace))
    dispatcher = ports.node.dispatcher = dispatcher_of(connection)
    outbox = dispatcher.outbox
    ports.node.holding = lambda: bool(dispatcher.calls or outbox.frames or not outbox.readers)
    ports.node.on_interrupt = partial(_abort_calls, dispatcher)
    intake = ports.spawn(lambda: _take_in(ports, dispatcher))
    ports.cleanup.callback(intake.cancel)
    await read_buffer(outbox, ports.chain)


def _abort_calls(dispatcher: Dispatcher, interruption: Interruption) -> None:
    for call in list(dispatcher.calls.values()):
        if call.reply_stream_id == interruption.stream_id:
            dispatcher.stop(call, ABORTED)


async def _take_in(ports: Ports, dispatcher: Dispatcher) -> None:
    """Move frames from the stage's input to the dispatcher, as room appears."""
    buffer, outbox = ports.buffer, dispatcher.outbox
    aborts = RecentKeys(_ABORTS_REMEMBERED)
    try:
        while await buffer.wait():
            # Looked at before it is taken, so that a scan shows it waiting on the edge.
            first = buffer.frames[0]
            if isinstance(first, Request):
                await dispatcher.room()
            elif isinstance(first, Batch):
                outbox.count_batches()
                await outbox.room(count_frames(first))
            elif not first.is_control:
                await outbox.room()
            if buffer.frames and buffer.frames[0] is first:
                await _accept(buffer.take(), ports.node, dispatcher, aborts)
            await ports.pace()
    except Exception as error:
        outbox.end(wrap_stop_exception(error))
        return
    dispatcher.end_ticks()
    await dispatcher.idle()
    outbox.end(buffer.error)


async def _accept(
    frame: Frame, node: GraphNode, dispatcher: Dispatcher, aborts: RecentKeys
) -> None:
    if isinstance(frame, Request):
        dispatcher.admit(call := PendingCall(frame, dispatcher.outbox))
        if frame.id in node.aborted:
            node.aborted -= {frame.id}
            dispatcher.stop(call, ABORTED)
        return
    dispatcher.outbox.push(frame)
    if frame.is_control:
        # A second copy, from a slower branch, would end calls that came after the first.
        if not isinstance(frame, Abort) or aborts.add(frame.id):
            dispatcher.apply_control(frame)
        await dispatcher.outbox.room()
