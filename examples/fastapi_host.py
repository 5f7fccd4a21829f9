"""A chat server: one agent, opened in FastAPI's lifespan, streams frames as server-sent events.

Run as a script, it serves one turn to itself on loopback. To serve for real, give `create_app` an
agent with a real model, such as `Agent(load_model(NAME, BASE_URL), tools)`.
Anyone who knows a conversation's name can continue it, so put your own authentication in front.
"""

import asyncio
import socket
import sys
from collections import OrderedDict
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from frameweave.combinators import History
from frameweave.frames import ModelCall, Receiver, Text, ToolCall, encode
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel

try:
    import httpx2
    import uvicorn
    from fastapi import Body, Depends, FastAPI, HTTPException, Path
    from fastapi.sse import EventSourceResponse, ServerSentEvent
except ModuleNotFoundError as error:
    sys.exit(f"{error}. This example needs: pip install fastapi httpx2 uvicorn")

Turn = tuple[Receiver, History]


def create_app(agent: Agent, *, max_conversations: int = 10_000) -> FastAPI:
    histories: OrderedDict[str, History] = OrderedDict()
    in_a_turn: set[str] = set()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with agent.open(drain=10) as app.state.agent:
            yield

    app = FastAPI(lifespan=lifespan)

    def history_of(conversation: str) -> History:
        history = histories.setdefault(conversation, History(limit=100))
        histories.move_to_end(conversation)
        if len(histories) > max_conversations:
            histories.popitem(last=False)
        return history

    # A dependency ends when the response does, also if the client has gone. So the turn ends too.
    async def take_turn(
        conversation: Annotated[str, Path(max_length=100)],
        text: Annotated[str, Body(embed=True, min_length=1, max_length=20_000)],
    ) -> AsyncIterator[Turn]:
        if conversation in in_a_turn:
            raise HTTPException(409, "this conversation is in the middle of a turn")
        history = history_of(conversation)
        history.apply(Text(text, "user"))
        request = ModelCall(history.messages, stream_id=conversation)
        in_a_turn.add(conversation)
        try:
            async with app.state.agent.stream(request) as frames:
                yield frames, history
        finally:
            in_a_turn.discard(conversation)

    @app.post("/chat/{conversation}", response_class=EventSourceResponse)
    async def chat(
        turn: Annotated[Turn, Depends(take_turn)],
    ) -> AsyncIterable[ServerSentEvent]:
        frames, history = turn
        async for frame in frames:  # A slow client holds up its own turn only.
            history.apply(frame)
            yield ServerSentEvent(event=frame.type, raw_data=encode(frame).decode())

    return app


async def weather(city: str) -> str:
    """Say what the weather is like in a city."""
    return f"Rain in {city}."


async def main() -> None:
    model = ScriptedModel([ToolCall("weather", {"city": "Bergen"}), "Take an umbrella."])
    server = uvicorn.Server(
        uvicorn.Config(create_app(Agent(model, [weather])), log_level="warning")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/chat/demo"
        serving = asyncio.create_task(server.serve([listener]))
        async with (
            httpx2.AsyncClient(trust_env=False, timeout=60) as client,
            client.stream("POST", url, json={"text": "Bergen today?"}) as response,
        ):
            async for event in httpx2.EventSource(response.raise_for_status()):
                print(event.event, event.data)
        server.should_exit = True
        await serving


if __name__ == "__main__":
    asyncio.run(main())
