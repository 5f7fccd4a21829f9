"""The example bridges, each inside its real host. The model is a script."""

import asyncio
import runpy
from pathlib import Path

import pytest

from frameweave.tools import ToolRouter, tool

EXAMPLES = Path(__file__).parents[2] / "examples"


@tool
async def divide(a: int, b: int = 2):
    """Divide a by b."""
    return {"quotient": a // b}


def example(name, library):
    pytest.importorskip(library)
    return runpy.run_path(str(EXAMPLES / f"{name}_host.py"))


async def in_pydantic_ai(conn, spec, script):
    """Have the model make these calls in turn. Gives the schema it saw, and what it was told."""
    bridge = example("pydantic_ai", "pydantic_ai")["as_pydantic_ai_tool"]
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    schemas, told = [], []

    def model(messages, info):
        schemas.append(info.function_tools[0].parameters_json_schema)
        if len(messages) > 1:
            told.append(messages[-1].parts[0].content)
        if len(told) == len(script):
            return ModelResponse([TextPart("done")])
        return ModelResponse([ToolCallPart(spec.name, script[len(told)])])

    await Agent(FunctionModel(model), tools=[bridge(conn, spec)]).run("go")
    return schemas[0], told


async def in_langgraph(conn, spec, script):
    host = example("langgraph", "langgraph")
    from langchain_core.messages import AIMessage
    from langchain_core.utils.function_calling import convert_to_openai_tool

    def model(state):
        turn = len(state["messages"]) // 2
        calls = [{"id": str(turn), "name": spec.name, "args": a} for a in script[turn : turn + 1]]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    bridged = host["as_langchain_tool"](conn, spec)
    state = await host["agent_graph"](model, [bridged]).ainvoke({"messages": ["go"]})
    told = [message.content for message in state["messages"] if message.type == "tool"]
    return convert_to_openai_tool(bridged)["function"]["parameters"], told


async def in_openai_agents(conn, spec, script):
    bridge = example("openai_agents", "agents")["as_agents_tool"]
    from agents import Agent, RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call

    steps = [[function_call(spec.name, a, call_id=str(n))] for n, a in enumerate(script)]
    model = ScriptedModel([*steps, [assistant_message("done")]])
    agent = Agent("tester", model=model, tools=[bridge(conn, spec)])
    await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    told = [item["output"] for item in model.calls[-1].input if "output" in item]
    return model.calls[0].tools[0].params_json_schema, told


@pytest.fixture(params=[in_pydantic_ai, in_langgraph, in_openai_agents])
def host(request, monkeypatch):
    for variable in ("LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(variable, "false")
    return request.param


async def test_the_model_sees_the_schema_and_every_kind_of_answer(host):
    async with ToolRouter([divide]).open() as conn:
        schema, told = await host(conn, divide.spec, [{"a": "six"}, {"a": 6, "b": 0}, {"a": 6}])
    assert schema == divide.spec.parameters
    assert told[0].startswith("Error (invalid_arguments): Expected `int`")
    assert told[1].startswith("Error (tool_error): ZeroDivisionError")
    assert told[2] == '{"quotient":3}'


async def test_cancelling_the_hosts_run_stops_the_tool(host, gate):
    async with ToolRouter([gate.wait]).open() as conn:
        run = asyncio.create_task(host(conn, gate.wait.spec, [{}]))
        started = asyncio.create_task(gate.until(started=1))
        for task in (await asyncio.wait([run, started], return_when="FIRST_COMPLETED"))[0]:
            task.result()
        run.cancel()
        await gate.until(stopped=1)
        with pytest.raises(asyncio.CancelledError):
            await run


async def test_broken_json_goes_back_to_an_agents_sdk_model():
    async with ToolRouter([divide]).open() as conn:
        _, told = await in_openai_agents(conn, divide.spec, ['{"a": ', "[6]"])
    assert [text.partition(":")[0] for text in told] == ["Error (invalid_arguments)"] * 2
