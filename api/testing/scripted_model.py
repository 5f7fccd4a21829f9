"""A chat model that replies from a script, for tests."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, Unpack

from msgspec.structs import replace

from frameweave.combinators import Call
from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.frames import CallError, Completion, ModelCall, Usage, WrongTypeError
from frameweave.harness.models.base import Model, ModelOptions, write_answer
from frameweave.harness.models.draft import Draft

CALLS_KEPT = 1024

_WORD = re.compile(r"\S+\s*|\s+")


class ScriptedModel(Model):
    """Answers each call with the next entry of `script`, and fails when there is none left.

    An entry is text, a `ToolCall`, a `Completion` or a list of these; an exception to raise; or a
    function, plain or async, that makes an entry from the `ModelCall`. A script that is one
    function answers every call. Text is streamed word by word, and unless an entry gives a
    `Usage`, each word counts as one token.

    The position in the script is shared by all connections to the model.

    Raises:
        WrongTypeError: `script` is a string, or is neither iterable nor callable.
    """

    kind = "scripted_model"

    calls: deque[ModelCall]
    """The latest 1,024 requests, oldest first."""

    def __init__(
        self, script: Iterable[Any] | Callable[[ModelCall], Any], **options: Unpack[ModelOptions]
    ) -> None:
        if isinstance(script, str) or not (callable(script) or isinstance(script, Iterable)):
            raise WrongTypeError("script must be a list of answers, or a function that gives one")
        self._script = repeat(script) if callable(script) else iter(script)
        self.calls = deque(maxlen=CALLS_KEPT)
        super().__init__(**options)

    async def _generate(self, request: ModelCall, draft: Draft, call: Call) -> None:
        self.calls.append(request)
        entry = next(self._script, CallError("model_error", "the script has no answer left"))
        entry = await maybe_await(entry(request) if callable(entry) else entry)
        if isinstance(entry, Exception):
            raise entry
        await write_answer(_split_into_words(entry), draft)
        if draft.usage == Usage():
            completion = draft.completion()
            read = sum(len(message.content.split()) for message in request.messages)
            draft.usage = Usage(read, len(completion.content.split()) + len(completion.tool_calls))


def _split_into_words(entry: object) -> object:
    if isinstance(entry, str):
        return _WORD.findall(entry)
    if isinstance(entry, list | tuple):
        return [_split_into_words(piece) for piece in entry]
    if isinstance(entry, Completion):
        return [replace(entry, content=""), _split_into_words(entry.content)]
    return entry
