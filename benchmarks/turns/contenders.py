"""Each contender is a context manager that yields `turn(on_text)`, which streams one answer.

Given a URL, a framework uses its own adapter for that server. Given None, it uses the script.
"""

from contextlib import asynccontextmanager

import agents
import aiohttp
import anthropic
import msgspec
import openai
import pydantic_ai
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from frameweave import Delta, Message, ModelCall
from frameweave.harness import Agent, OpenAIModel

from . import scripted
from .scripted import forecast

PROMPT = "What will the weather be?"
MESSAGES = [{"role": "user", "content": PROMPT}]
MOST_AT_ONCE = 4096
KEY = "unused"


def our_agent(url, adapter=OpenAIModel):
    if url is None:
        return Agent(scripted.frameweave_model(), [forecast])
    model = adapter("bench", base_url=url, api_key=KEY, max_concurrency=MOST_AT_ONCE)
    return Agent(model, [forecast], max_concurrency=MOST_AT_ONCE)


@asynccontextmanager
async def frameweave(url, adapter=OpenAIModel):
    async def turn(on_text):
        async with connection.stream(ModelCall((Message("user", PROMPT),))) as frames:
            async for frame in frames:
                if isinstance(frame, Delta):
                    on_text(frame.text)
        frame.unwrap()

    async with our_agent(url, adapter).open() as connection:
        yield turn


@asynccontextmanager
async def frameweave_run(url):
    """`agent.run`, which opens a connection for each turn."""
    agent = our_agent(url)
    yield lambda on_text: agent.run(PROMPT, on_progress=lambda delta: on_text(delta.text))


def openai_client(url, http):
    return openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=http())


@asynccontextmanager
async def agents_sdk(url, http=openai.DefaultAsyncHttpxClient):
    async def turn(on_text):
        run = agents.Runner.run_streamed(agent, PROMPT, run_config=untraced)
        async for event in run.stream_events():
            if event.type == "raw_response_event" and event.data.type.endswith("output_text.delta"):
                on_text(event.data.delta)

    untraced = agents.RunConfig(tracing_disabled=True)
    async with openai_client(url, http) as client:
        model = (
            agents.OpenAIChatCompletionsModel("bench", client) if url else scripted.AgentsModel()
        )
        agent = agents.Agent("bench", model=model, tools=[agents.function_tool(forecast)])
        yield turn


@asynccontextmanager
async def langgraph(url, http=openai.DefaultAsyncHttpxClient):
    async def call_model(state):
        return {"messages": await model.ainvoke(state["messages"])}

    async def next_node(state):  # Async, or LangGraph would run it in a thread.
        return "tools" if state["messages"][-1].tool_calls else END

    async def turn(on_text):
        async for message, about in compiled.astream(
            {"messages": MESSAGES}, stream_mode="messages"
        ):
            if message.content and about["langgraph_node"] == "model":
                on_text(message.content)

    graph = StateGraph(MessagesState)
    graph.add_node("model", call_model)
    graph.add_node("tools", ToolNode([forecast]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", next_node)
    graph.add_edge("tools", "model")
    compiled, model = graph.compile(), scripted.LangChainModel()
    async with http() as client:
        if url:
            clients = {"http_async_client": client, "http_socket_options": ()}
            model = ChatOpenAI(model="bench", base_url=url, api_key=KEY, **clients)
            model = model.bind_tools([forecast])
        yield turn


def pydantic_text(event):
    if event.event_kind == "part_delta":
        return getattr(event.delta, "content_delta", None)
    return getattr(event.part, "content", None) if event.event_kind == "part_start" else None


@asynccontextmanager
async def pydantic(url, http=openai.DefaultAsyncHttpxClient):
    async def turn(on_text):
        async with agent.iter(PROMPT) as run:
            async for node in run:
                if agent.is_model_request_node(node):
                    async with node.stream(run.ctx) as events:
                        async for event in events:
                            if text := pydantic_text(event):
                                on_text(text)

    async with openai_client(url, http) as client:
        remote = OpenAIChatModel("bench", provider=OpenAIProvider(openai_client=client))
        agent = pydantic_ai.Agent(remote if url else scripted.pydantic_model(), tools=[forecast])
        yield turn


FRAMEWORKS = {"OpenAI Agents SDK": agents_sdk, "LangGraph": langgraph, "pydantic-ai": pydantic}


@asynccontextmanager
async def openai_sdk(url, http=openai.DefaultAsyncHttpxClient):
    async def turn(on_text):
        create = client.chat.completions.create
        async for chunk in await create(model="bench", messages=MESSAGES, stream=True):
            if text := chunk.choices[0].delta.content:
                on_text(text)

    async with openai_client(url, http) as client:
        yield turn


@asynccontextmanager
async def anthropic_sdk(url, http=anthropic.DefaultAsyncHttpxClient):
    async def turn(on_text):
        create = client.messages.create
        async for event in await create(
            model="bench", messages=MESSAGES, max_tokens=1, stream=True
        ):
            if event.type == "content_block_delta":
                on_text(event.delta.text)

    async with anthropic.AsyncAnthropic(base_url=url, api_key=KEY, http_client=http()) as client:
        yield turn


def chat_text(event):
    return event["choices"][0]["delta"].get("content")


def messages_text(event):
    return event.get("delta", {}).get("text")


@asynccontextmanager
async def bare_loop(url, path="/chat/completions", text_of=chat_text):
    """aiohttp and a JSON parser, with no agent, retries, limits or checks."""

    async def turn(on_text):
        async with session.post(url + path, json={"messages": MESSAGES}) as response:
            rest = b""
            async for data in response.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    if line[:7] == b"data: {" and (text := text_of(msgspec.json.decode(line[6:]))):
                        on_text(text)

    async with aiohttp.ClientSession() as session:
        yield turn
