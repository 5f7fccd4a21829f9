"""What the two protocols share: text comes in parts, which must be opened and closed."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from typing import Generic, NamedTuple, TypeVar

from frameweave.frames import CallError, Delta, ErrorInfo, Frame, Progress, Step
from frameweave.stores import StoreFormatError

from ..conversations import Turn, TurnEnded
from .feed import Feed, Rewind
from .public import public_error

Event = TypeVar("Event")


class Part(NamedTuple):
    """An unbroken stretch of a message's text or reasoning."""

    message_id: str
    kind: str


class Encoder(ABC, Generic[Event]):
    """Turns one feed into one protocol's server-sent events."""

    headers: tuple[tuple[str, str], ...] = ()

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._part: Part | None = None

    async def stream(self) -> AsyncGenerator[bytes, None]:
        """The response's body. Its status has been sent by then, so an error becomes an event."""
        yield self.serialize(self.begin())
        try:
            async with aclosing(self.feed.frames()) as frames:
                async for frame in frames:
                    if isinstance(frame, Rewind):
                        yield self.serialize(self._switch_to(None))
                        yield self.serialize(await self.rewind(frame))
                    else:
                        yield self.serialize(self._encode(frame))
        except (CallError, StoreFormatError) as error:
            yield self.serialize(self.fail(public_error(error)))

    def _encode(self, frame: Frame) -> Iterator[Event]:
        if isinstance(frame, Delta):
            part = Part(frame.metadata["message_id"], frame.kind)
            yield from self._switch_to(part)
            yield self.delta(part, frame.text)
        elif isinstance(frame, Progress):
            place = {"toolCallId": frame.call_id, "done": frame.done, "total": frame.total}
            yield self.progress({"message": frame.message, **place})
        elif isinstance(frame, Step):
            yield from self._switch_to(None)
            yield from self.result(frame) if frame.message.role == "tool" else self.calls(frame)
        elif isinstance(frame, TurnEnded):
            yield from self._switch_to(None)
            yield from self.end(frame.turn)

    def _switch_to(self, part: Part | None) -> Iterator[Event]:
        if part != self._part:
            if self._part is not None:
                yield from self.close(self._part)
            if part is not None:
                yield from self.open(part)
            self._part = part

    @abstractmethod
    def serialize(self, events: Iterable[Event]) -> bytes:
        """Write events as they go on the wire."""

    @abstractmethod
    def begin(self) -> Iterable[Event]:
        """The first events of the stream."""

    @abstractmethod
    async def rewind(self, frame: Rewind) -> Iterable[Event]:
        """Have the client discard what it must. Raises `CallError` if the protocol cannot."""

    @abstractmethod
    def open(self, part: Part) -> Iterable[Event]:
        """A part begins."""

    @abstractmethod
    def delta(self, part: Part, text: str) -> Event:
        """The open part grows."""

    @abstractmethod
    def close(self, part: Part) -> Iterable[Event]:
        """The open part is whole."""

    @abstractmethod
    def calls(self, step: Step) -> Iterable[Event]:
        """The tool calls of an assistant's message, whose text has been sent."""

    @abstractmethod
    def progress(self, report: dict[str, object]) -> Event:
        """A tool's progress, which is no part of the history."""

    @abstractmethod
    def result(self, step: Step) -> Iterable[Event]:
        """A tool's result."""

    @abstractmethod
    def end(self, turn: Turn) -> Iterable[Event]:
        """The turn has ended or paused."""

    @abstractmethod
    def fail(self, error: ErrorInfo) -> Iterable[Event]:
        """The turn has failed, or the stream cannot go on."""
