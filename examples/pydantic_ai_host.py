"""Give a pydantic-ai agent the tools of any router.

Copy `as_pydantic_ai_tool`. A function plays the model here, so that no key is needed.
"""

import asyncio
import sys
from pathlib import Path

from frameweave import Describe, ToolCall
from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths
from frameweave.tools import ToolRouter, multistore_query_tool, result_text

try:
    from pydantic_ai import Agent, ModelResponse, ModelRetry, TextPart, Tool, ToolCallPart
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.models.function import FunctionModel
except ModuleNotFoundError as error:
    sys.exit(f"{error}. This example needs: pip install pydantic-ai-slim")


def as_pydantic_ai_tool(conn, spec):
    async def call(**arguments):
        result = await conn.call(ToolCall(spec.name, arguments))
        if result.error is None:
            return result_text(result)
        mendable = result.error.code == "invalid_arguments"
        raise (ModelRetry if mendable else ToolFailed)(result_text(result))

    return Tool.from_schema(call, spec.name, spec.description, spec.parameters)


def search_then_quote(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("multistore_query", {"query": "MCP", "limit": 1})])
    return ModelResponse([TextPart(f"I found {messages[-1].parts[0].content}")])


async def main():
    async with open_store(":memory:") as store:
        await index_paths(store, Path(__file__).parents[1] / "docs")
        async with ToolRouter([multistore_query_tool(store)]).open() as conn:
            specs = (await conn.call(Describe())).unwrap().tools
            tools = [as_pydantic_ai_tool(conn, spec) for spec in specs]
            agent = Agent(FunctionModel(search_then_quote), tools=tools)
            print((await agent.run("What do the docs say of MCP?")).output)


if __name__ == "__main__":
    asyncio.run(main())
