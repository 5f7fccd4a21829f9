"""One script as each framework's model: it requests two tools at once, then streams 200 words."""

import asyncio
import json

import agents
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from openai.types import responses
from pydantic_ai.models import function

from frameweave import ToolCall
from frameweave.harness import FunctionModel

WORDS = [f"word{number} " for number in range(200)]
CALLS = {"first": {"city": "Oslo", "days": 2}, "second": {"city": "Lima", "days": 3}}


async def forecast(city: str, days: int) -> str:
    """Give the weather for the next days."""
    return f"{city}: dry for {days} days"


async def script(results):
    """The calls to request and the words to say, given the tools' results so far."""
    await asyncio.sleep(0.002)  # No model answers at once.
    if not results:
        return CALLS, []
    if sorted(results) != ["Lima: dry for 3 days", "Oslo: dry for 2 days"]:
        raise ValueError(f"the tools gave {results}")
    return {}, WORDS


def frameweave_model():
    async def answer(request):
        calls, words = await script([m.content for m in request.messages if m.role == "tool"])
        for call_id, arguments in calls.items():
            yield ToolCall("forecast", arguments, call_id=call_id)
        for word in words:
            yield word

    return FunctionModel(answer)


def pydantic_model():
    async def answer(messages, _info):
        parts = messages[-1].parts
        calls, words = await script([p.content for p in parts if p.part_kind == "tool-return"])
        for index, (call_id, arguments) in enumerate(calls.items()):
            call = function.DeltaToolCall("forecast", json.dumps(arguments), tool_call_id=call_id)
            yield {index: call}
        for word in words:
            yield word

    return function.FunctionModel(stream_function=answer)


class LangChainModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, *_args, **_options):
        raise NotImplementedError("it only streams")

    async def _astream(self, messages, *_args, **_options):
        calls, words = await script([m.content for m in messages if m.type == "tool"])
        for index, (call_id, arguments) in enumerate(calls.items()):
            call = {
                "index": index,
                "id": call_id,
                "name": "forecast",
                "args": json.dumps(arguments),
            }
            yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[call]))
        for word in words:
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))


class AgentsModel(agents.Model):
    async def get_response(self, *_args, **_options):
        raise NotImplementedError("it only streams")

    async def stream_response(self, _instructions, items, *_args, **_options):
        calls, words = await script([item["output"] for item in items if "output" in item])
        output = [
            {
                "type": "function_call",
                "call_id": key,
                "name": "forecast",
                "arguments": json.dumps(a),
            }
            for key, a in calls.items()
        ]
        place = {"item_id": "answer", "output_index": 0, "content_index": 0, "logprobs": []}
        for number, word in enumerate(words):
            yield responses.ResponseTextDeltaEvent(
                type="response.output_text.delta", sequence_number=number, delta=word, **place
            )
        if words:
            text = {"type": "output_text", "text": "".join(words), "annotations": []}
            message = {"type": "message", "id": "answer", "role": "assistant", "content": [text]}
            output.append(message | {"status": "completed"})
        about = {"id": "reply", "object": "response", "model": "scripted", "created_at": 1}
        tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        yield responses.ResponseCompletedEvent(
            type="response.completed",
            sequence_number=len(words),
            response=responses.Response(output=output, **about, **tools),
        )
