"""Decides which waiting frames `Output.interrupt` drops. Each place that holds frames asks here."""

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any

from msgspec.structs import replace

from frameweave.frames import Batch, End, Frame, Reply, Start, new_id


class Interruption:
    """One call of `Output.interrupt`, as the stages see it.

    The engine purges every buffer, and every list that is being passed to `Ports.feed` or that a
    step has returned. A stage that keeps anything else must take this in a hook: a fused one in
    `StepState.interrupt`, and one with a task in `ports.node.on_interrupt`. There it should:

    - `purge` the frames that it holds, and forget its state for `stream_id`;
    - cancel the work on each frame that this `drops`, and discard that work's results. If the work
      had opened a turn, the stage owes an `End`;
    - spare the work that is running in the current task, since that work is the caller.

    A hook is a plain call, made from any task while the stage is suspended at any of its `await`s,
    or from inside the user's function. So a stage must not keep frames in a local variable across
    an `await`, and must look at its input buffer again after one.
    """

    __slots__ = ("renewed", "stream_id")

    def __init__(self, stream_id: str | None) -> None:
        self.stream_id = stream_id
        """None is the stream of the frames that have no `stream_id`."""
        self.renewed: dict[str, str] = {}
        """The new `id` of each `Start` and `End` that was replaced. A tee's copies share one."""

    def touches(self, frame: Frame) -> bool:
        """Whether this is a data frame of the stream, or a batch that holds one."""
        return any(self._own([frame], None))

    def drops(self, frame: Frame) -> bool:
        """Whether nothing would be left of this frame if it were waiting alone."""
        return not self.survivors([frame])

    def purge(self, frames: MutableSequence[Any]) -> None:
        """Reduce a list or a deque to its `survivors`, in place."""
        kept = self.survivors(frames)
        frames.clear()
        frames.extend(kept)

    def survivors(self, frames: Iterable[Any]) -> list[Any]:
        """What is left of consecutive frames once the stream's data is dropped, in order.

        Batches lose the stream's frames, and go if that empties them. Final replies stay. A `Start`
        or an `End` whose partner is not among these frames is replaced with a new one, so every
        turn that begins elsewhere still ends, without anything having to track turns.
        """
        frames = list(frames)
        own = list(self._own(frames, None))
        return self._without(frames, None, iter(self._fates(own))) if own else frames

    def _own(self, frames: Iterable[Any], outer: str | None) -> Iterator[Frame]:
        """The stream's frames. One with no `stream_id` belongs to the batch that holds it."""
        for frame in frames:
            if isinstance(frame, Batch) and frame.frames:
                yield from self._own(frame.frames, _stream_of(frame, outer))
            elif self._owns(frame, outer):
                yield frame

    def _owns(self, frame: Any, outer: str | None) -> bool:
        is_data = isinstance(frame, Frame) and not frame.is_control
        return is_data and _stream_of(frame, outer) == self.stream_id

    def _fates(self, own: list[Frame]) -> list[Frame | None]:
        """What takes the place of each of the stream's frames."""
        fates: list[Frame | None] = [frame if isinstance(frame, Reply) else None for frame in own]
        starts: list[int] = []
        for place, frame in enumerate(own):
            if isinstance(frame, Start):
                starts.append(place)
            elif isinstance(frame, End):
                if starts:
                    starts.pop()
                else:
                    fates[place] = self._renew(frame)
        for place in starts:
            fates[place] = self._renew(own[place])
        return fates

    def _renew(self, marker: Frame) -> Frame:
        fresh = self.renewed.setdefault(marker.id, new_id())
        self.renewed[fresh] = fresh  # One that is purged twice keeps the id that its copies have.
        return replace(marker, id=fresh)

    def _without(
        self, frames: Iterable[Any], outer: str | None, fates: Iterator[Frame | None]
    ) -> list[Any]:
        kept: list[Any] = []
        for frame in frames:
            if isinstance(frame, Batch) and frame.frames:
                rest = self._without(frame.frames, _stream_of(frame, outer), fates)
                if list(map(id, rest)) == list(map(id, frame.frames)):
                    kept.append(frame)
                elif any(isinstance(member, Frame) for member in rest):  # Not just their numbers.
                    kept.append(replace(frame, frames=tuple(rest)))
            elif not self._owns(frame, outer):
                kept.append(frame)
            elif (fate := next(fates)) is not None:
                kept.append(fate)
        return kept


def _stream_of(frame: Frame, outer: str | None) -> str | None:
    return outer if frame.stream_id is None else frame.stream_id
