"""An agent's typed output: asking for it, reading it, and asking again."""

from typing import Any

import msgspec

from frameweave.frames import Message
from frameweave.tools.shapes import Shape

from ..models.structured import object_schema, parse_json

OUTPUT_ATTEMPTS = 3
"""Answers that one turn may give, before an unusable one fails it."""


class OutputType:
    """Raises `UsageError` for a type that JSON cannot carry.

    `schema` goes with each model call. Servers take only an object's, so any other type is
    described by `instruction`, for the system prompt.
    """

    def __init__(self, hint: Any) -> None:
        self._shape = Shape[Any](hint, "output")
        self.schema = object_schema(self._shape)
        self.instruction = ""
        if self.schema is None and hint is not str:
            schema = msgspec.json.encode(self._shape.schema).decode()
            self.instruction = f"Give your final answer as JSON that fits this schema: {schema}"

    def parse(self, answer: Message) -> Any:
        """The value in the answer's text. Raises `InputError` if there is none."""
        if self._shape.hint is str:
            return answer.content
        return parse_json(answer.content, self._shape)
