"""A support assistant on a scripted model. docs/web-apps.md explains it, and shows what to send."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import uvicorn
from starlette.applications import Starlette

from frameweave import Call, ToolCall
from frameweave.harness import Agent, Conversations, FallbackModel
from frameweave.harness.asgi import chat_app
from frameweave.stores import Document, Passage, Store, field_filter, open_store
from frameweave.testing import ScriptedModel
from frameweave.tools import tool

TENANTS = {"Bearer acme-key": "acme", "Bearer zenith-key": "zenith"}
HELP = {"acme": "Broken kettles are refunded.", "zenith": "Broken lamps are replaced."}


@dataclass
class Ticket:
    solved: bool
    reply: str


@tool(idempotent=True)
async def search(query: str, call: Call[Store]) -> list[str]:
    """Search this shop's help pages."""
    return [hit.text for hit in (await call.context.search(query, limit=3)).hits]


@tool(approval=lambda cents: cents > 1000)
async def refund(cents: int, call: Call[Store]) -> str:
    """Pay the customer back."""
    print("refund", cents, call.request.metadata["idempotency_key"], flush=True)
    return "Refunded."


async def script(request):
    """Stands in for a model such as OpenAIModel: it searches, asks, refunds and answers."""
    await anyio.sleep(0.5)
    last = request.messages[-1]
    if last.role == "user":
        return ToolCall("search", {"query": last.content})
    return {
        "search": ToolCall("policy", {"prompt": f"May we refund this? {last.content}"}),
        "policy": ToolCall("refund", {"cents": 2500}),
        "refund": f'{{"solved": {str(not last.is_error).lower()}, "reply": "Thanks for asking."}}',
    }[request.messages[-2].tool_calls[0].name]


policy = Agent(ScriptedModel(lambda _: "Yes."), name="policy", description="Knows the rules.")
model = FallbackModel(ScriptedModel([]), ScriptedModel(script))  # the first always fails
agent = Agent(model, [search, refund, policy.as_tool()], output=Ticket)


@asynccontextmanager
async def lifespan(app):
    async with open_store("app.db") as store, Conversations(agent, store, lease=3).open() as chats:
        await store.put(Document(t, (Passage(p),), metadata={"shop": t}) for t, p in HELP.items())
        yield {"store": store, "chats": chats}


api = chat_app(
    lambda request: request.state.chats,
    tenant=lambda request: TENANTS.get(request.headers.get("authorization", "")),
    context=lambda r: r.state.store.scoped(field_filter("shop", eq=r.state.tenant)),
)
app = Starlette(lifespan=lifespan)  # or FastAPI
app.mount("/chat", api)

if __name__ == "__main__":
    uvicorn.run(app)
