"""A budget gate: calls go to the model while tokens last, and the rest are refused.

The gate books the most that a call can cost before letting it in. Counting results instead would
let through every call that is already in a buffer when the budget runs out.
"""

import anyio

from frameweave import Message, ModelCall, ModelResult, join, route, source, transform
from frameweave.frames import ErrorInfo
from frameweave.testing import ScriptedModel


class Allowance:
    def __init__(self, tokens):
        self.left = tokens

    def book(self, call):
        most = call.params["max_tokens"]
        if most > self.left:
            return False
        self.left -= most
        return True


def refuse(call):
    """A refused call still gets its one answer."""
    error = ErrorInfo("budget_exceeded", "the token allowance is spent")
    return ModelResult(call.call_id, error=error, stream_id=call.stream_id)


async def main():
    model = ScriptedModel(lambda call: "Done.")
    calls = [
        ModelCall((Message("user", "Go on."),), params={"max_tokens": 400}, call_id=f"call-{n}")
        for n in range(4)
    ]
    allowed, refused = route(source(calls), Allowance(1000).book, name="gate")
    for frame in await join([allowed | model, refused | transform(refuse)]).collect():
        if isinstance(frame, ModelResult):
            print(frame.call_id, frame.error.code if frame.error else frame.unwrap().content)


anyio.run(main)
