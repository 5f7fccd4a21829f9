"""`fit_tokens`: leaving out old messages, so that a model call fits a context window."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from frameweave.frames import CallError, Message, ModelCall
from frameweave.frames.checks import check_callable, check_count
from frameweave.frames.models import SYSTEM_ROLES

from ..models.structured import is_correction

_PER_MESSAGE = 4
_PER_MEDIA = 1600
"""About what a large image costs. A long document costs more."""
_CUT = "\n[the rest was left out]"

Count = Callable[[str], int]


def fit_tokens(limit: int, *, count: Count | None = None) -> Callable[[ModelCall], ModelCall]:
    """Make a `prepare` function that keeps each model call within `limit` input tokens.

    The oldest turns go first, then the oldest steps of this turn, and last the ends of its newest
    results. System messages, tools and the question always stay, and a tool call is never parted
    from its result. If those alone are too long, the turn fails with `context_overflow`. Only the
    call is shortened, never the history.

    Raises `UsageError` or `WrongTypeError` for an invalid argument.

    Args:
        count: gives the tokens in a text. The default is a cautious estimate, one for every three
            bytes of UTF-8. Each `Media` counts as 1,600 tokens either way.
    """
    check_count("limit", limit)
    if count is not None:
        check_callable("count", count)

    def fit(request: ModelCall) -> ModelCall:
        return replace(request, messages=_Window(limit, count or _estimate).fit(request))

    return fit


def _estimate(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // 3)


class _Window:
    """The room in one call. It fills from the newest message back, so old ones go uncounted."""

    def __init__(self, limit: int, count: Count) -> None:
        self._limit = self._room = limit
        self._count = count

    def fit(self, request: ModelCall) -> tuple[Message, ...]:
        messages = request.messages
        system = [m for m in messages if m.role in SYSTEM_ROLES]
        questions = [n for n, m in enumerate(messages) if m.role == "user" and not is_correction(m)]
        asked = questions.pop() if questions else -1
        question = messages[asked : asked + 1] if asked >= 0 else ()
        self._room -= self._size([*system, *question]) + self._size_of_settings(request)
        starts = [n for n in range(asked + 1, len(messages)) if messages[n].role == "assistant"]
        start = starts.pop() if starts else asked + 1
        newest = self._shortened(messages[start:])
        start = self._take(messages, sorted({asked + 1, *starts} - {start}), start)
        if start > asked + 1:
            before, after = (*question,), messages[start : len(messages) - len(newest)]
        else:
            start = self._take(messages, sorted({0, *questions}), max(asked, 0))
            before, after = (), messages[start : len(messages) - len(newest)]
        kept_system = (m for m in messages[:start] if m.role in SYSTEM_ROLES)
        return (*kept_system, *before, *after, *newest)

    def _take(self, messages: Sequence[Message], starts: list[int], end: int) -> int:
        """Add the groups that begin at `starts`, last first. Return where those kept begin."""
        for start in reversed(starts):
            size = self._size([m for m in messages[start:end] if m.role not in SYSTEM_ROLES])
            if size > self._room:
                break
            self._room, end = self._room - size, start
        return end

    def _shortened(self, step: Sequence[Message]) -> Sequence[Message]:
        """Add the newest step, with its longest results cut if there is no other way."""
        longest = max((len(m.content) for m in step if m.role == "tool"), default=0)
        kept = step
        while (size := self._size([m for m in kept if m.role not in SYSTEM_ROLES])) > self._room:
            if not longest:
                needed = self._limit - self._room + size
                raise CallError(
                    "context_overflow",
                    f"the system prompt, the tools and the newest messages take about {needed:,} "
                    f"tokens, and fit_tokens allows {self._limit:,}",
                )
            longest = int(longest * min(max(self._room, 0) / size, 0.9)) if size else 0
            kept = [_cut(message, longest) for message in step]
        self._room -= size
        return kept

    def _size(self, messages: Sequence[Message]) -> int:
        size = 0
        for message in messages:
            calls = "".join(f"{call.name}{call.arguments}" for call in message.tool_calls)
            size += self._count(message.content + message.reasoning + calls)
            size += _PER_MESSAGE + _PER_MEDIA * len(message.media)
        return size

    def _size_of_settings(self, request: ModelCall) -> int:
        parts = (
            [(t.name, t.description, t.parameters) for t in request.tools] or None,
            request.schema,
        )
        return sum(self._count(msgspec.json.encode(part).decode()) for part in parts if part)


def _cut(message: Message, length: int) -> Message:
    if message.role != "tool" or len(message.content) <= length + len(_CUT):
        return message
    return replace(message, content=message.content[:length] + _CUT)
