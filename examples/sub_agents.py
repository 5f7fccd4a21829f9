"""Parallel sub-agents: one question goes to three, and their turns come back whole."""

import anyio

from frameweave import End, Message, ModelCall, Start, Text, join, map_async, source, tee
from frameweave.testing import ScriptedModel


def sub_agent(role, opinion):
    model = ScriptedModel([opinion])  # Any model goes here.

    async def answer(question):
        prompt = (Message("system", f"You are the {role}."), Message("user", question.text))
        async with model.open() as conn:
            completion = (await conn.call(ModelCall(prompt))).unwrap()
        return [
            Start(stream_id=role),
            Text(completion.content, stream_id=role),
            End(stream_id=role),
        ]

    return map_async(answer, name=role)


async def main():
    agents = [
        sub_agent("optimist", "Ship it: the tests pass."),
        sub_agent("sceptic", "Wait: nobody has tried the upgrade."),
        sub_agent("accountant", "Either way it costs the same."),
    ]
    branches = tee(source([Text("Should we release today?")]), len(agents))
    panel = join(
        [branch | agent for branch, agent in zip(branches, agents, strict=True)], whole_turns=True
    )
    async with panel.stream() as out:
        async for frame in out:
            if isinstance(frame, Text):
                print(f"{frame.stream_id}: {frame.text}")
        print(out.scan())


anyio.run(main)
