"""A host that sees one conversation through, in a process that the tests may kill or freeze.

All that it does goes into a log outside the store, a line at a time. Calls are named by their
place, as in the journal: "1.2" is the third tool call of the first model call.
"""

import asyncio
import json
import os
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from frameweave import Call, ToolCall
from frameweave.harness import Agent, Conversations, FunctionModel
from frameweave.stores import open_store
from frameweave.tools import tool

with suppress(ImportError):  # Loaded before the fork, so that each process starts at once.
    import anyio._backends._asyncio  # noqa: F401

    import frameweave.stores.backends.postgres.backend
import frameweave.stores.backends.sqlite.backend  # noqa: F401

DENIED = "1.3"
NEED_APPROVAL = {"1.2", DENIED, "2.0.1.0"}
RUN_ONCE = {"1.1", "2.0.1.1"} | NEED_APPROVAL


def asking(name, place):
    return ToolCall(name, {"place": place}, call_id=place)


SCRIPT = {
    "1": [
        *("Let ", "me ", "look."),
        *map(asking, ["lookup", "email", "refund", "refund"], ["1.0", "1.1", "1.2", DENIED]),
    ],
    "2": [ToolCall("expert", {"prompt": "Settle it"}, call_id="2.0")],
    "2.0.1": [asking("refund", "2.0.1.0"), asking("email", "2.0.1.1")],
    "2.0.2": ["Settled."],
    "3": ["It ", "is ", "not ", "JSON."],
    "4": ['{"cents"', ": ", "500}"],
}


@dataclass
class Ticket:
    cents: int


@dataclass
class Host:
    """`pace` is how long each delta and tool takes. It freezes itself at the call `freeze_at`."""

    address: str
    log: str
    chat: str
    lease: float = 0.05
    pace: float = 0
    kill_at: tuple[str, str] | None = None
    freeze_at: str | None = None

    def run(self):
        asyncio.run(self.finish())

    async def finish(self):
        async with open_store(self.address) as store:
            self._watch_commits(store._backend.journal)
            async with Conversations(self.agent(), store, lease=self.lease).open() as chats:
                chat = chats.get(self.chat)
                turn = await chat.send("It came broken", id="m")
                while turn.status == "paused":
                    # One at a time, so that a turn also resumes with others pending.
                    asked = turn.approvals[0]
                    place = asked.arguments["place"]
                    self.note("answer", place)
                    turn = await chat.resume(approve={asked.call_id: place != DENIED})
                self.note("end", turn.status, turn.output and turn.output.cents)

    def note(self, *words):
        with open(self.log, "a") as log:
            log.write(" ".join(map(str, words)) + "\n")

    def agent(self):
        async def work(place: str, call: Call) -> str:
            await self._calling(place, call.request.metadata["idempotency_key"])
            return f"did {place}"

        def model(prefix):
            async def answer(request):
                place = f"{prefix}{sum(m.role == 'assistant' for m in request.messages) + 1}"
                for number, piece in enumerate(SCRIPT[place]):
                    yield piece
                    await (asyncio.sleep(self.pace) if number else self._calling(place, "-"))

            return FunctionModel(answer)

        tools = [
            tool(name="lookup", idempotent=True)(work),
            tool(name="email")(work),
            tool(name="refund", approval=True)(work),
        ]
        expert = Agent(model("2.0."), tools).as_tool("expert")
        return Agent(model(""), [*tools, expert], output=Ticket)

    async def _calling(self, place, key):
        self.note("call", place, key, os.getpid())
        if place == self.freeze_at:
            # On SQLite, a process that froze inside a write would keep the file locked.
            async with self._writing:
                self.note("frozen")
                os.kill(os.getpid(), signal.SIGSTOP)
        await asyncio.sleep(self.pace)

    def _watch_commits(self, journal):
        write, seen, self._writing = journal.write, Counter(), asyncio.Lock()

        def name(row):
            entry = json.loads(row.data)
            seen[entry["type"]] += 1
            return f"{entry['type']}:{entry.get('path', seen[entry['type']])}"

        async def watched(changes):
            # Which entries share a commit varies from run to run, so it is named by each of them.
            names = [name(row) for change in changes for row in change.rows if row.level]
            self._passing("before", names)
            async with self._writing:
                applied = await write(changes)
            if applied:
                self._passing("after", names)
            return applied

        journal.write = watched

    def _passing(self, moment, names):
        if names:
            self.note(moment, os.getpid(), *names)
        if self.kill_at in [(moment, name) for name in names]:
            os.kill(os.getpid(), signal.SIGKILL)
