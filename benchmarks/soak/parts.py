"""What every part of the soak uses: a model, tools and documents that misbehave at random."""

import asyncio
import time

from frameweave import Frame, ToolCall
from frameweave.harness import Agent, TreeSearch
from frameweave.harness.models import FunctionModel
from frameweave.stores import Document, Passage, Section
from frameweave.tools import ToolRouter, multistore_query_tool

WORDS = ["tide", "orbit", "glacier", "pollen", "signal", "harbour", "lantern", "basalt", "meadow"]
STALL = 0.3


class SoakError(Exception):
    """A promise was broken."""


class PlantedError(ConnectionError):
    """A failure that the soak causes on purpose."""


class Mark(Frame, frozen=True):
    """A numbered frame that every stage must pass."""

    number: int


def require(holds, otherwise):
    if not holds:
        raise SoakError(otherwise)


def phrase(rng, length=3):
    return " ".join(rng.choices(WORDS, k=length))


def document(rng, number):
    sections = [Section(phrase(rng, 2), (Passage(phrase(rng, 30)),)) for _ in range(3)]
    return Document(f"doc-{number}", tuple(sections), title=phrase(rng, 2))


async def misbehave(rng):
    """Mostly a short pause; sometimes a failure; now and then a stall past every timeout."""
    roll = rng.random()
    if roll < 0.03:
        raise PlantedError("failed on purpose")
    await asyncio.sleep(STALL * 3 if roll < 0.05 else roll / 500)


def make_model(rng, *, tools):
    async def answer(call):
        await misbehave(rng)
        if tools and rng.random() < 0.5:
            for name in rng.choices([spec.name for spec in call.tools], k=rng.randint(1, 3)):
                yield ToolCall(name, {"query": phrase(rng)})
            return
        for word in ("for ", str(call.stream_id)):
            yield word
        await misbehave(rng)

    return FunctionModel(answer, timeout=STALL)


def make_agent(rng, store):
    async def flaky(query: str) -> str:
        """Fail or stall at random."""
        await misbehave(rng)
        return query

    def blocking(query: str) -> str:
        """Hold a thread, sometimes past the timeout."""
        time.sleep(STALL * 1.5 if rng.random() < 0.02 else 0.001)
        return query

    tools = [flaky, blocking, multistore_query_tool(store), TreeSearch(store)]
    router = ToolRouter(tools, max_concurrency=4, timeout=STALL)
    return Agent(make_model(rng, tools=True), router, max_concurrency=4)
