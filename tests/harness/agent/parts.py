"""What the agent's tests share."""

from frameweave.frames import Completion, Message, ToolCall, Usage
from frameweave.harness.journal import Journal, ToolRecord
from frameweave.testing import ScriptedModel

HI = (Message("user", "hi"),)


def calls(name, tokens=10, **arguments):
    return Completion(tool_calls=(ToolCall(name, arguments),), usage=Usage(tokens, 0))


def says(text, tokens=10, model=""):
    return Completion(text, usage=Usage(tokens, 0), model=model)


def echoing(name, **arguments):
    """A model that calls one tool, and then answers with its result."""

    def answer(request):
        last = request.messages[-1]
        return says(last.content) if last.role == "tool" else calls(name, **arguments)

    return ScriptedModel(answer)


class Recorded(Journal):
    """The journal of an attempt that got as far as `completions`, with these tools `started`."""

    def __init__(self, *completions, started=()):
        super().__init__()
        self._completions, self._started = list(completions), started

    def next_step(self):
        return self._completions.pop(0) if self._completions else None

    def tool(self, index, wanted):
        return (Started if wanted.name in self._started else ToolRecord)("key")


class Started(ToolRecord):
    async def start(self, *, repeatable):
        return False
