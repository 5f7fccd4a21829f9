"""The agents that may answer in one turn, and the tools with which they hand over."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from frameweave.combinators import Duplex
from frameweave.frames import Completion, Message, ModelCall, ToolSpec, UsageError
from frameweave.tools import ToolRouter

from .output import OutputType

_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


@dataclass(frozen=True, eq=False)
class Member:
    """The settings of an agent that take effect while it is the active one."""

    name: str
    description: str
    model: Duplex
    router: ToolRouter
    system: str
    prepare: tuple[Callable[[ModelCall, Any], Any], ...]
    output: OutputType | None
    max_result: int
    handoffs: tuple["Member", ...]


def tool_name(text: str) -> str:
    """An agent's name, in the characters and the length that a tool's name may have."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]


class Team:
    """`first`, and every agent that hand-offs can reach from it. Each may also hand back.

    Raises `UsageError` if two of them have one name.
    """

    def __init__(self, first: Member) -> None:
        self.first = first
        self.members = tuple(dict.fromkeys(_reachable(first)))
        self._by_tool: dict[str, Member] = {}
        for member in self.members:
            if self._by_tool.setdefault(_transfer_name(member), member) is not member:
                raise UsageError(
                    f"two agents that hand off are both named {member.name!r}: give each a name="
                )
        self.transfers = {member: self._transfers_of(member) for member in self.members}
        """For each member, the agents that it may hand to, by the name of the tool that does so."""
        for member in self.members:
            self.offer(member, member.router.describe().tools)

    def offer(self, member: Member, tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        """A member's own `tools`, and its hand-offs. Raises `UsageError` if their names clash."""
        transfers = self.transfers[member]
        if not transfers:
            return tools
        for spec in tools:
            if spec.name in transfers:
                raise UsageError(f"{member.name!r} has a tool and a hand-off named {spec.name!r}")
        return (*tools, *(_transfer_spec(name, target) for name, target in transfers.items()))

    def signed(self, member: Member, completion: Completion) -> Completion:
        """Name the author in `state`, so that a hand-off outlasts the trimming of its message."""
        if len(self.members) == 1:
            return completion
        return replace(completion, state={**(completion.state or {}), "agent": member.name})

    def active(self, name: str | None, messages: Sequence[Message]) -> Member:
        """Who answers next: the agent of that `name`, or else the last to speak or be handed to."""
        if len(self.members) == 1:
            return self.first
        if name is not None:
            return self._named(name)
        succeeded: set[str | None] = set()
        for message in reversed(messages):
            if message.role == "tool" and not message.is_error:
                succeeded.add(message.call_id)
            elif message.role == "assistant":
                for call in message.tool_calls:
                    if call.name in self._by_tool and call.call_id in succeeded:
                        return self._by_tool[call.name]
                if message.state and "agent" in message.state:
                    return self._named(message.state["agent"])
                succeeded.clear()  # Servers repeat their ids from step to step.
        return self.first

    def _named(self, name: object) -> Member:
        return next((member for member in self.members if member.name == name), self.first)

    def _transfers_of(self, member: Member) -> dict[str, Member]:
        senders = (other for other in self.members if member in other.handoffs)
        return {_transfer_name(target): target for target in (*member.handoffs, *senders)}


def _reachable(first: Member) -> Iterator[Member]:
    seen, waiting = {first}, [first]
    for member in waiting:
        yield member
        waiting += (target for target in member.handoffs if target not in seen)
        seen.update(member.handoffs)


def _transfer_name(target: Member) -> str:
    return tool_name(f"transfer_to_{target.name}")


def _transfer_spec(name: str, target: Member) -> ToolSpec:
    description = f"Hand the conversation to {target.name}. {target.description}".strip()
    return ToolSpec(name, description, _NO_ARGUMENTS, idempotent=True)
