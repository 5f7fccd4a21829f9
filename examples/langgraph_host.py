"""Give a LangGraph graph the tools of any router.

Copy `as_langchain_tool`. A function plays the model here, so that no key is needed; a real one is
told of the tools with `model.bind_tools(tools)`.
"""

import asyncio
import sys
from pathlib import Path

from frameweave import Describe, ToolCall
from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths
from frameweave.tools import ToolRouter, multistore_query_tool, result_text

try:
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_core.tools import StructuredTool, ToolException
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
except ModuleNotFoundError as error:
    sys.exit(f"{error}. This example needs: pip install langgraph")


def as_langchain_tool(conn, spec):
    async def call(**arguments):
        result = await conn.call(ToolCall(spec.name, arguments))
        if result.error:
            raise ToolException(result_text(result))
        return result_text(result)

    return StructuredTool(
        name=spec.name,
        description=spec.description,
        args_schema=spec.parameters,
        coroutine=call,
        handle_tool_error=True,
    )


def agent_graph(model, tools):
    graph = StateGraph(MessagesState)
    graph.add_node("model", model).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile()


def search_then_quote(state):
    if len(state["messages"]) == 1:
        call = {"id": "1", "name": "multistore_query", "args": {"query": "MCP", "limit": 1}}
        return {"messages": [AIMessage("", tool_calls=[call])]}
    return {"messages": [AIMessage(f"I found {state['messages'][-1].content}")]}


async def main():
    async with open_store(":memory:") as store:
        await index_paths(store, Path(__file__).parents[1] / "docs")
        async with ToolRouter([multistore_query_tool(store)]).open() as conn:
            specs = (await conn.call(Describe())).unwrap().tools
            graph = agent_graph(search_then_quote, [as_langchain_tool(conn, s) for s in specs])
            state = await graph.ainvoke(
                {"messages": [HumanMessage("What do the docs say of MCP?")]}
            )
            print(state["messages"][-1].content)


if __name__ == "__main__":
    asyncio.run(main())
