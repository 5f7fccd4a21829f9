"""What a send, a resume, an interrupt or a delete does, given where its conversation stands.

Each looks, decides, and writes on the condition that nothing has changed. If another request got
there first, in any process, it looks again.
"""

from msgspec.structs import replace

from frameweave.frames import CallError, Message, new_id
from frameweave.stores.backends.journal_protocol import Head, Page, Query

from .entries import Began, Resumed, to_json
from .reader import deleted_error, history_query, messages_of
from .runner import RunningTurn
from .values import Status, Turn
from .view import View, next_poll

_UNFINISHED = {
    "running": ("busy", "a turn is running: wait for it, or interrupt it", True),
    "paused": ("paused", "a turn is waiting for approval: resume it, or interrupt it", False),
    "abandoned": ("abandoned", "the last turn was abandoned: resume it, or interrupt it", False),
}
"""The statuses of a turn that is not over, each with the error that refuses a new turn."""


class Control:
    """Carries out one request. `Chat` says what each gives and raises."""

    def __init__(self, view: View, context: object = None, wait: bool = True) -> None:
        self._view = view
        self._key = view.key
        self._context = context
        self._wait = wait

    async def send(self, message: Message | None, id: str | None, replaces: str | None) -> Turn:
        """Begin a turn. With no `message`, that of the replaced turn is sent again."""
        view = self._view
        while True:
            query = history_query(self._key, view.runner.settings.history, id)
            page, status = await view.look(query)
            if id is not None and page.found is not None:
                return await self._send_again(id, page.found, message)
            if page.head and status == "paused" and await self._end_if_expired(page.head):
                continue
            if status in _UNFINISHED:
                raise CallError(*_UNFINISHED[status])
            began = await self._new_turn(page.head, id, message, replaces)
            history = await self._messages_before(began, page)
            if run := await view.runner.begin(self._key, page.head, began, history, self._context):
                return await self._result_of(run)

    async def carry_on(self, began: int | None, approve: dict[str, bool], id: str | None) -> Turn:
        """See the turn at `began`, or else the last, to its end or pause, whoever runs it."""
        view = self._view
        while True:
            page, status = await view.look(Query(*self._key, ref=id))
            if (head := page.head) is None:
                raise deleted_error() if began else CallError("not_found", "no turn to resume")
            if id is not None and page.found is not None:
                return await self._resume_again(id, page.found, approve)
            state = await view.state(began := began or head.turn, head)
            answers = state.new_answers(approve)
            if _is_over(began, head, status) or (status == "paused" and not answers):
                return state.outcome(status)
            if status != "running":
                resumed = Resumed(state.began.turn, began, answers, id)
                history = await self._messages_before(state.began)
                if run := await view.runner.resume(
                    self._key, head, state, resumed, history, self._context
                ):
                    return await self._result_of(run)
            elif not self._wait and not answers:
                return state.outcome(status)
            else:
                await self._wait_while_running(began)

    async def interrupt(self) -> Turn | None:
        """End the last turn, unless it is over."""
        view, began = self._view, None
        while True:
            page, status = await view.look()
            if (head := page.head) is None or (began is None and status not in _UNFINISHED):
                return None
            if _is_over(began := began or head.turn, head, status):
                return await view.outcome(began, head, status)
            if status != "running":
                run = await view.runner.end(self._key, head, await view.state(began, head))
            elif run := view.local_run:
                view.runner.interrupt(run)
            else:
                if not head.interrupt:
                    await view.runner.backend.request_interrupt(*self._key, began)
                await next_poll()
            if run is not None:
                await run.wait()

    async def delete(self) -> bool:
        """Remove the conversation once no turn is running, so that no holder is left behind."""
        while True:
            page, status = await self._view.look()
            if page.head is None:
                return False
            if status == "running":
                await self.interrupt()
            elif await self._view.runner.backend.delete(*self._key, page.head.version):
                return True

    async def _send_again(self, id: str, position: int, message: Message | None) -> Turn:
        entry = await self._view.entry(position)
        if not isinstance(entry, Began):
            raise _conflict(id)
        if not (entry.replaces if message is None else _same_message(entry.message, message)):
            raise _conflict(id)
        return replace(await self.carry_on(position, {}, None), position=position - 2)

    async def _resume_again(self, id: str, position: int, approve: dict[str, bool]) -> Turn:
        if not isinstance(entry := await self._view.entry(position), Resumed):
            raise _conflict(id)
        return replace(await self.carry_on(entry.began, approve, None), position=position - 1)

    async def _end_if_expired(self, head: Head) -> bool:
        """A turn that nobody can approve any more must not keep its user from a new one."""
        state = await self._view.state(head.turn, head)
        if len(state.new_answers({})) < len(list(state.pending())):
            return False
        if run := await self._view.runner.end(self._key, head, state):
            await run.wait()
        return True

    async def _new_turn(
        self, head: Head | None, id: str | None, message: Message | None, replaces: str | None
    ) -> Began:
        key = new_id()
        if message is not None and replaces is None:
            follows, agent = (head.position, head.agent) if head else (0, None)
            return Began(id or key, message, key, follows, agent)
        if head is None:
            raise _no_such_message()
        old = await self._turn_with(replaces, head)
        # If that turn has been replaced before, it is the one in its place that leaves now.
        leaving = await self._view.runner.reader.turn_after(self._key, old.follows, head.position)
        if leaving is None:
            raise _no_such_message()
        return Began(id or key, message or old.message, key, old.follows, old.agent, leaving.turn)

    async def _turn_with(self, message_id: str | None, head: Head) -> Began:
        """The start of the turn that has this message, or of the last turn."""
        position: int | None = head.turn
        if message_id is not None:
            # The id of any message but the user's is its turn's id, then "#" and a path.
            for ref in message_id, message_id.rpartition("#")[0]:
                page, _ = await self._view.look(Query(*self._key, ref=ref))
                if position := page.found:
                    break
        if position and isinstance(old := await self._view.entry(position), Began):
            return old
        raise _no_such_message()

    async def _messages_before(
        self, began: Began, first: Page | None = None
    ) -> tuple[Message, ...]:
        runner = self._view.runner
        limit = runner.settings.history
        history = await runner.reader.history(self._key, began.follows, limit, first)
        return messages_of(history, limit)

    async def _wait_while_running(self, began: int) -> None:
        while True:
            page, status = await self._view.look()
            if page.head is None or page.head.turn != began or status != "running":
                return
            run = self._view.local_run
            await (run.wait() if run else next_poll())

    async def _result_of(self, run: RunningTurn) -> Turn:
        if not self._wait:
            return replace(run.log.state.so_far("running"), position=run.start)
        if turn := await run.wait():
            return turn
        # Another process has taken the turn over, and its answer is the answer.
        return replace(await self.carry_on(run.log.state.position, {}, None), position=run.start)


def _is_over(began: int, head: Head, status: Status) -> bool:
    return head.turn != began or status not in _UNFINISHED


def _same_message(stored: Message, sent: Message) -> bool:
    """Each `Media` has an id of its own, which does not count."""
    first, second = (
        (to_json(message.content), [(m.mime_type, m.data, m.url) for m in message.media])
        for message in (stored, sent)
    )
    return first == second


def _conflict(id: str) -> CallError:
    return CallError("conflict", f"the id {id!r} has been used for a different request")


def _no_such_message() -> CallError:
    return CallError("not_found", "the conversation has no such message")
