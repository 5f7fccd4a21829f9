"""A cost meter: a stage with state, which adds a frame type of the host's own."""

from collections import defaultdict

import anyio

from frameweave import Frame, Message, ModelCall, ModelResult, source, stage
from frameweave.testing import ScriptedModel

CENTS_PER_INPUT_TOKEN, CENTS_PER_OUTPUT_TOKEN = 0.0003, 0.0015


class Cost(Frame, frozen=True):
    cents_so_far: float


class Meter:
    """Follows each model result with what its conversation has cost so far."""

    def __init__(self):
        self.cents = defaultdict(float)

    def __call__(self, frame):
        if not isinstance(frame, ModelResult) or frame.value is None:
            return frame
        usage = frame.value.usage
        self.cents[frame.stream_id] += (
            usage.input_tokens * CENTS_PER_INPUT_TOKEN
            + usage.output_tokens * CENTS_PER_OUTPUT_TOKEN
        )
        return [frame, Cost(self.cents[frame.stream_id], stream_id=frame.stream_id)]


async def main():
    model = ScriptedModel(lambda call: f"Here is a thought on {call.messages[-1].content}.")
    calls = [
        ModelCall((Message("user", topic),), stream_id=chat)
        for chat, topic in [("chat-1", "tides"), ("chat-2", "bees"), ("chat-1", "the moon")]
    ]
    for frame in await (source(calls) | model | stage(Meter)).collect():
        if isinstance(frame, Cost):
            print(f"{frame.stream_id} has cost {frame.cents_so_far:.4f} cents")


anyio.run(main)
