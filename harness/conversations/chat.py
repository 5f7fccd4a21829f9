"""`Chat`: what users can do with one conversation."""

from collections.abc import AsyncGenerator, Callable, Mapping
from typing import cast

from frameweave.frames import Frame, Media, Message, Step
from frameweave.frames.checks import check_count
from frameweave.stores.backends.journal_protocol import END

from .checks import (
    check_answers,
    check_message_id,
    check_optional_id,
    check_position,
    user_message,
)
from .control import Control
from .entries import frames_of
from .reader import messages_of
from .runner import Runner
from .values import Turn
from .view import View


class Chat:
    """One conversation, from `Conversations.get`. It holds no state, so make one when you need it.

    Every method raises `StoreUnavailableError` if the database cannot be used, `CallError` with the
    code `closed` once the `Conversations` is, and `InputError`, `UsageError` or `WrongTypeError`
    for an invalid argument.
    """

    def __init__(self, runner: Callable[[], Runner], id: str, tenant: str) -> None:
        self.id = id
        self.tenant = tenant
        self._view = View(runner, (tenant, id))

    def __repr__(self) -> str:
        return f"Chat({self.id!r}, tenant={self.tenant!r})"

    async def send(
        self,
        *parts: str | Media,
        context: object = None,
        id: str | None = None,
        replaces: str | None = None,
        wait: bool = True,
    ) -> Turn:
        """Store a user's message, run the agent, and return the turn once it ends or pauses.

        Cancelling this does not stop a turn that has begun.

        Args:
            context: what tools get as `call.context`. It is never stored.
            id: names the message and its turn. Sending it again begins nothing, and gives that
                turn, which is resumed if it was abandoned.
            replaces: the id of a message to edit. Its turn and all later ones leave the history,
                but stay in the store.
            wait: if false, return as soon as the turn has begun, and `follow` it.

        Raises:
            CallError: `busy`, `paused` or `abandoned` if the last turn is not over; `busy` if the
                tenant runs too many; `conflict` if `id` was used for something else; `not_found`
                if `replaces` is unknown. Nothing has been stored.
            EncodeError: the message is too large.
        """
        id, replaces = check_optional_id("id", id), check_message_id("replaces", replaces)
        return await Control(self._view, context, wait).send(user_message(parts), id, replaces)

    async def regenerate(
        self,
        message_id: str | None = None,
        *,
        context: object = None,
        id: str | None = None,
        wait: bool = True,
    ) -> Turn:
        """Replace the turn that has this message, by default the last, with a new attempt at it.

        It is a new turn, so its tools run again. Otherwise this is `send` with `replaces`.
        """
        id, replaces = check_optional_id("id", id), check_message_id("message_id", message_id)
        return await Control(self._view, context, wait).send(None, id, replaces)

    async def resume(
        self,
        *,
        approve: Mapping[str, bool] | None = None,
        context: object = None,
        id: str | None = None,
        wait: bool = True,
    ) -> Turn:
        """Go on with a paused or abandoned turn, and return it once it ends or pauses.

        While another process holds it, this waits for the turn to end or the lease to lapse. If
        there is nothing to do, the last turn is returned as it is.

        The agent's tools may have changed since the turn began. Finished calls stand, and so do
        requests for approval. The model is told of a tool that is gone, or of arguments that no
        longer fit.

        Args:
            approve: True or False for any of `turn.approvals`, by `call_id`. The rest stay pending.
            id: names this request, so that repeating it gives the same `Turn.position`.
            wait: if false, return as soon as the turn is running, here or elsewhere.

        Raises:
            CallError: `not_found` for an empty conversation or an unknown approval; `conflict` if
                one was answered the other way; `busy` if the tenant runs too many turns. None of
                the answers has been stored.
        """
        answers, id = check_answers(approve), check_optional_id("id", id)
        return await Control(self._view, context, wait).carry_on(None, answers, id)

    async def interrupt(self) -> Turn | None:
        """End the turn that is running in any process, paused or abandoned, and return it.

        It is None if there is no such turn. One that finishes first keeps its own status.
        """
        return await Control(self._view).interrupt()

    async def delete(self) -> bool:
        """Interrupt any running turn and remove the conversation. Return whether it existed."""
        return await Control(self._view).delete()

    async def turn(self, id: str | None = None) -> Turn | None:
        """The turn with this id, or else the last, as it stands. None if there is none."""
        return await self._view.turn(check_optional_id("id", id))

    async def messages(self, *, limit: int = 1000) -> tuple[Message, ...]:
        """The newest `limit` messages, oldest first, as a `History` would hold them."""
        return messages_of(await self._view.history(check_count("limit", limit), END), limit)

    async def transcript(self, *, limit: int = 1000, before: int | None = None) -> list[Step]:
        """The whole turns that hold the newest `limit` messages, as `follow` gave those messages.

        Each `Step` has the message's `id`, the turn's id as its `call_id`, and its position. For
        earlier turns, pass the position of the first as `before`.
        """
        before = END if before is None else check_position("before", before)
        history = await self._view.history(check_count("limit", limit), before)
        return [cast(Step, frames_of(entry, position, self.id)[-1]) for position, entry in history]

    def follow(self, *, after: int = 0, forever: bool = False) -> AsyncGenerator[Frame, None]:
        """Yield what happened after a position, and then what happens, until no turn is running.

        Each frame has its own position as `metadata["position"]`. A turn gives `TurnStarted`, a
        `Step` for the user's message and for each later one, and `TurnEnded`. `Delta`s come before
        their message's `Step`, whose `id` is their `metadata["message_id"]`. There may also be
        `Progress`, and `Withdrawn`. A slow reader holds up nothing.

        With `forever`, it waits for later turns too, until the conversation is deleted.
        """
        return self._view.follow(check_position("after", after), forever)


async def stored_position(chat: Chat) -> tuple[int, bool]:
    """The last position in the store, and whether this process is running the chat's turn."""
    page, _ = await chat._view.look()
    return page.head.position if page.head else 0, chat._view.local_run is not None
