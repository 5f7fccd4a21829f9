"""A model that says what a test tells it to."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, Unpack

from msgspec.structs import replace

from frameweave.combinators import Call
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

    The place in the script belongs to the model, so it carries on across connections.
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
        if callable(entry):
            entry = entry(request)
        if hasattr(entry, "__await__"):
            entry = await entry
        if isinstance(entry, Exception):
            raise entry
        await write_answer(_in_words(entry), draft)
        if draft.usage == Usage():
            said = draft.completion()
            read = sum(len(message.content.split()) for message in request.messages)
            draft.usage = Usage(read, len(said.content.split()) + len(said.tool_calls))


def _in_words(entry: object) -> object:
    if isinstance(entry, str):
        return _WORD.findall(entry)
    if isinstance(entry, list | tuple):
        return [_in_words(piece) for piece in entry]
    if isinstance(entry, Completion):
        return [replace(entry, content=""), _in_words(entry.content)]
    return entry
