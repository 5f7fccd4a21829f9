"""What a client's POST asks of a conversation, whichever protocol it came in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from frameweave.frames import CallError, InputError, Media, UsageError

from ..conversations import Chat, Turn
from .feed import Start

T = TypeVar("T")


@dataclass(frozen=True)
class UserMessage:
    """The last message from the user in a client's copy, under the client's id."""

    id: str
    parts: tuple[str | Media, ...]


@dataclass(frozen=True)
class Submission:
    """A message, answers to approvals, or neither, which joins the last turn.

    `replaces` is the id of the message that `message` edits or repeats.
    """

    chat_id: str
    message: UserMessage | None = None
    answers: dict[str, bool] = field(default_factory=dict)
    replaces: str | None = None

    async def submit(self, chat: Chat, context: object) -> Start:
        """Set the turn going, unless it has been already. Raises as `Chat`'s methods do."""
        message = self.message
        fresh = message is not None and await chat.turn(message.id) is None
        if message is not None and (fresh or not self.answers):
            await self._end_refused_turn(chat)
            turn = await self._send(chat, message, fresh, context)
            return Start(turn, fresh=fresh)
        try:
            turn = await chat.resume(approve=self.answers, context=context, wait=False)
        except CallError as error:
            if error.code != "not_found" or message is None or any(self.answers.values()):
                raise
            # A repeat of a request that refused an earlier turn's calls, and began this turn.
            return Start(await self._send(chat, message, fresh, context))
        # A resumed turn's position is that of the resume, and a feed reads from the turn's start.
        return Start(await chat.turn(turn.id) or turn, frozenset(self.answers))

    async def _send(self, chat: Chat, message: UserMessage, fresh: bool, context: object) -> Turn:
        id: str | None = message.id
        replaces = self.replaces
        if replaces == message.id:
            # The old turn keeps the id. If there is none, the user is retrying a send that failed.
            id, replaces = (id, None) if fresh else (None, replaces)
        try:
            return await chat.send(
                *message.parts, id=id, replaces=replaces, context=context, wait=False
            )
        except CallError as error:
            if error.code != "abandoned":
                raise
        await chat.resume(context=context, wait=False)
        raise CallError("busy", "the last turn was abandoned, and is now running again", True)

    async def _end_refused_turn(self, chat: Chat) -> None:
        """A user who refuses what was asked, and says something else, has moved on."""
        turn = await chat.turn() if self.answers else None
        # An AG-UI client goes on sending answers to a run that has failed, and those do not count.
        pending = [self.answers.get(call.call_id) for call in turn.approvals] if turn else []
        if True in pending:
            raise InputError("a request may approve a call or send a new message, but not both")
        if False in pending:
            await chat.interrupt()


def decode(data: bytes | msgspec.Raw, shape: type[T], what: str = "the body") -> T:
    """Raises `InputError`, which says where `data` departs from `shape`."""
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{what} is not valid: {str(error)[:300]}") from None


def answers_of(given: Iterable[tuple[str, bool]]) -> dict[str, bool]:
    """Raises `InputError` if an approval is answered both ways."""
    answers: dict[str, bool] = {}
    for approval_id, answer in given:
        if answers.setdefault(approval_id, answer) != answer:
            raise InputError(f"the approval {approval_id[:100]!r} is answered both ways")
    return answers


def inline_media(mime_type: str, url: str) -> Media:
    """Raises `InputError` for any URL but `data:`, as the model's server would fetch it."""
    if url[:5].lower() != "data:":
        raise InputError("a file must be sent inline, as data, and not by its address")
    try:
        return Media(mime_type, url=url)
    except UsageError as error:
        raise InputError(f"a file is not valid: {error}") from None
