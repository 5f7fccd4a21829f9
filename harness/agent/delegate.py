"""An agent as another agent's tool."""

from typing import Any

from frameweave.combinators import Call, Duplex
from frameweave.frames import Completion, Message, ModelCall
from frameweave.tools import Tool


class Delegate:
    """The function of the tool that `Agent.as_tool` makes."""

    def __init__(self, agent: Duplex) -> None:
        self._agent = agent

    async def __call__(self, prompt: str, call: Call) -> Any:
        """Ask another agent.

        Args:
            prompt: the whole task, with every fact it needs. The agent sees nothing else.
        """
        request = ModelCall((Message("user", prompt),), metadata=call.request.metadata)
        answer: Completion = (await call.forward(self._agent, request)).unwrap()
        return answer.content if answer.output is None else answer.output


def is_delegate(tool: Tool[..., Any] | None) -> bool:
    """Whether the tool does nothing but run a sub-agent, so that its journal can replay it."""
    return tool is not None and isinstance(tool.__wrapped__, Delegate)
