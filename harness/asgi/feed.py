"""The frames of one turn, for a client that may join it at any moment and in any process."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import NamedTuple

from frameweave.frames import Delta, Frame, Progress, Step
from frameweave.tools.export import replace_surrogates

from ..conversations import Chat, Turn, TurnEnded, Withdrawn
from ..conversations.chat import stored_position
from ..conversations.reader import deleted_error
from .public import Redactor, our_call_ids


class Rewind(Frame, frozen=True):
    """The client must discard all that it has from the position `before` on.

    `withdrawn` says that this very stream sent some of it, and not only an earlier one.
    """

    before: int
    withdrawn: bool = False


class Start(NamedTuple):
    """Where a client's stream begins: at the start of `turn`, or at the pause it has `answered`.

    `fresh` says that the turn has just begun, so the client has nothing of it.
    """

    turn: Turn
    answered: frozenset[str] = frozenset()
    fresh: bool = False


class Feed:
    """Gives `Rewind`, `Delta`, `Step` and `Progress` frames, and last a `TurnEnded`.

    An assistant's deltas add up to its `Step`, also if the model did not stream.
    """

    def __init__(self, chat: Chat, start: Start, redactor: Redactor, context: object) -> None:
        self.chat = chat
        self.start = start
        self._redactor = redactor
        self._context = context
        self._skipping = bool(start.answered)
        self._call_ids: dict[str, str] = {}
        self._held: list[Delta] = []
        self._sent = {"reasoning": 0, "text": 0}
        """How many characters of the unfinished message the client has."""
        self._stored = 0
        self._live_from = 0

    async def history(self, before: int) -> list[Step]:
        """The messages that a `Rewind` to this position leaves."""
        return self._redactor.steps(await self.chat.transcript(before=before))

    async def frames(self) -> AsyncGenerator[Frame, None]:
        """Raises `CallError` if the conversation is deleted or closed, and the store's errors."""
        self._stored, runs_here = await stored_position(self.chat)
        # Stored deltas may be those of a dead process, so they wait for a sign of life.
        self._live_from = self._stored if runs_here else self._stored + 1
        async with aclosing(self._follow()) as frames:
            async for frame in frames:
                for public in self._translate(frame):
                    yield public
                    if isinstance(public, TurnEnded):
                        return

    async def _follow(self) -> AsyncGenerator[Frame, None]:
        """Follow the turn, and take it over whenever it is abandoned."""
        after, ended = self.start.turn.position, False
        while True:
            async with aclosing(self.chat.follow(after=after)) as frames:
                async for frame in frames:
                    after, ended = frame.metadata["position"], False
                    yield frame
            turn = await self.chat.turn(self.start.turn.id)
            if turn is None or ended:
                raise deleted_error()
            if turn.status == "abandoned":
                await self.chat.resume(context=self._context, wait=False)
            ended = turn.status not in ("running", "abandoned")

    def _translate(self, frame: Frame) -> Iterator[Frame]:
        position = frame.metadata["position"]
        if isinstance(frame, Step) and frame.message.tool_calls:
            self._call_ids = our_call_ids(frame)
        if isinstance(frame, TurnEnded):
            yield from self._ended(frame.turn, position)
        elif self._skipping:
            return
        elif isinstance(frame, Delta):
            self._held.append(frame)
            if position >= self._live_from:
                yield from self._release()
        elif isinstance(frame, Step):
            yield from self._step(frame, position)
        elif isinstance(frame, Withdrawn):
            if any(self._sent.values()):
                yield Rewind(position, withdrawn=True)
            self._forget_message()
        elif isinstance(frame, Progress):
            call_id = self._call_ids.get(frame.metadata["tool_call_id"])
            text = replace_surrogates(frame.message)
            yield Progress(call_id or "", text, frame.done, frame.total)

    def _ended(self, turn: Turn, position: int) -> Iterator[Frame]:
        if self._skipping and any(call.call_id in self.start.answered for call in turn.approvals):
            self._skipping = False
            yield Rewind(position)
        # A pause that is not the last thing stored has been resumed since.
        if turn.status != "paused" or position >= self._stored:
            yield TurnEnded(self._redactor.turn(turn))

    def _step(self, stored: Step, position: int) -> Iterator[Frame]:
        if (step := self._redactor.step(stored)) is None:
            return
        message = step.message
        if message.role == "user":
            if not self.start.fresh:
                yield Rewind(position + 1)
            return
        if message.role == "assistant":
            place = {"message_id": step.id}
            if rest := message.reasoning[self._sent["reasoning"] :]:
                yield Delta(step.call_id, rest, "reasoning", metadata=place)
            if rest := message.content[self._sent["text"] :]:
                yield Delta(step.call_id, rest, "text", metadata=place)
            self._forget_message()
        yield step

    def _release(self) -> Iterator[Delta]:
        held, self._held = self._held, []
        for delta in held:
            if text := replace_surrogates(delta.text):
                self._sent[delta.kind] += len(text)
                yield Delta(delta.call_id, text, delta.kind, metadata=delta.metadata)

    def _forget_message(self) -> None:
        self._held, self._sent = [], {"reasoning": 0, "text": 0}
