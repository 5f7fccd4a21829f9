"""Give an agent of the OpenAI Agents SDK the tools of any router.

Copy `as_agents_tool`. A script plays the model here, so that no key is needed.
"""

import asyncio
import json
import sys
from pathlib import Path

from frameweave import Describe, ToolCall
from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths
from frameweave.tools import ToolRouter, multistore_query_tool, result_text

try:
    from agents import Agent, FunctionTool, RunConfig, Runner
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
except ModuleNotFoundError as error:
    sys.exit(f"{error}. This example needs: pip install openai-agents")


def as_agents_tool(conn, spec):
    async def call(context, text):
        try:
            arguments = json.loads(text or "{}")
        except ValueError as error:
            return f"Error (invalid_arguments): not JSON: {error}"
        return result_text(await conn.call(ToolCall(spec.name, arguments)))

    # Strict mode would make every optional argument required. The router checks them instead.
    return FunctionTool(
        spec.name, spec.description, spec.parameters, call, strict_json_schema=False
    )


def search_then_quote():
    search = function_call("multistore_query", {"query": "MCP", "limit": 1}, call_id="1")
    quote = ModelStep.respond(lambda c: [assistant_message(f"I found {c.input[-1]['output']}")])
    return ScriptedModel([[search], quote])


async def main():
    async with open_store(":memory:") as store:
        await index_paths(store, Path(__file__).parents[1] / "docs")
        async with ToolRouter([multistore_query_tool(store)]).open() as conn:
            specs = (await conn.call(Describe())).unwrap().tools
            tools = [as_agents_tool(conn, spec) for spec in specs]
            agent = Agent("librarian", model=search_then_quote(), tools=[*tools])
            offline = RunConfig(tracing_disabled=True)  # Or the SDK uploads a trace of the run.
            run = await Runner.run(agent, "What do the docs say of MCP?", run_config=offline)
            print(run.final_output)


if __name__ == "__main__":
    asyncio.run(main())
