"""The stage that closes a feedback loop. `engine/cycles.py` decides when the loop ends."""

from types import UnionType
from typing import overload

from frameweave.frames import Frame, ProtocolError, Sender, WrongTypeError
from frameweave.frames.channel import buffer_of

from ..core.flow import A, In, Passing
from ..engine.worker import Ports, TaskSpec
from .branching import Condition, as_predicate


@overload
def feedback(sender: Sender[A], *, when: type[A], name: str | None = None) -> Passing[Frame]: ...
@overload
def feedback(
    sender: Sender, *, when: tuple[type[Frame], ...] | UnionType, name: str | None = None
) -> Passing[Frame]: ...
@overload
def feedback(sender: Sender, *, when: Condition[In], name: str | None = None) -> Passing[In]: ...
def feedback(sender: Sender, *, when: Condition[In], name: str | None = None) -> Passing[In]:
    """Send the data frames that meet `when` back to a channel that is a source of this flow.

    Other frames pass on. The channel ends by itself once no frame is left in the loop and none
    can enter: the loop's other sources have ended or, if it has none, `sender` has been closed.

    Raises:
        WrongTypeError: `sender` is not a channel's sender, or `when` is not a condition.
        UsageError: when the flow starts, if it does not read that channel.
        ProtocolError: from the flow, if a frame comes back after the loop has ended.
    """
    if not isinstance(sender, Sender):
        raise WrongTypeError(f"feedback() takes a channel's sender, not {type(sender).__name__}")
    goes_back = as_predicate("when", when)
    back = buffer_of(sender)

    async def run(ports: Ports) -> None:
        async for frame in ports.inlet:
            if frame.is_control or not goes_back(frame):
                await ports.emit(frame)
            elif back.ended and back.error is None:
                raise ProtocolError(
                    "a frame came back after its loop had ended: a stage in the loop holds frames "
                    "until its input ends, so give it a timeout or move it out of the loop"
                )
            elif not back.offer(frame):
                await back.put(frame)

    return Passing(TaskSpec("feedback", name, run, subject=sender))
