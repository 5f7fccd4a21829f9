"""`chat_app`: the routes, whose tenant is asking, and the status of each refusal."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from frameweave.combinators.runtime.callbacks import call_hook
from frameweave.frames import CallError, EncodeError, InputError, Step, WrongTypeError
from frameweave.frames.checks import check_callable, check_count
from frameweave.stores import StoreFormatError

from ..conversations import Chat, Conversations, Turn
from . import ag_ui, ai_sdk
from .encoder import Encoder
from .feed import Feed, Start
from .public import STATUSES, Redactor, public_error
from .submission import Submission
from .transport import EventStream, json_response, read_body, require_json

MAX_PAGE = 1000
"""The largest `limit` of a page of history."""

MakeEncoder = Callable[[Feed], Encoder[Any]]


class _Dialect(NamedTuple):
    read: Callable[[bytes], tuple[Submission, MakeEncoder]]
    encoder: MakeEncoder
    history: Callable[[list[Step], Turn | None], dict[str, object]]


_DIALECTS = {
    "ag-ui": _Dialect(ag_ui.read, ag_ui.AgUiEncoder, ag_ui.history),
    "ai-sdk": _Dialect(ai_sdk.read, ai_sdk.AiSdkEncoder, ai_sdk.history),
}


def chat_app(
    chats: Conversations | Callable[[Request], Conversations],
    *,
    tenant: Callable[[Request], str | Awaitable[str | None] | None],
    context: Callable[[Request], object] | None = None,
    max_body: int = 16 * 2**20,
    show_errors: bool = False,
) -> Starlette:
    """An ASGI app that serves conversations to AG-UI and AI SDK clients. Run it, or mount it.

    Under `/ag-ui` and `/ai-sdk` it has `POST`, `GET /{id}/stream`, `POST /{id}/stop` and
    `GET /{id}/messages`. Raises `WrongTypeError` or `UsageError` for an invalid argument.

    Args:
        chats: open `Conversations`, or a function that finds them, as in `request.state`.
        tenant: says whose request it is, before the body is read. It may be async. To refuse,
            return None, which gives 401, or raise `HTTPException`.
        context: makes the tools' context from the request, whose `state.tenant` is set by then.
            It may be async. The turn keeps the context after the request has ended.
        max_body: the most bytes of a request's body.
        show_errors: send clients the text of a tool's or a turn's error, and not only its code.
    """
    if not (isinstance(chats, Conversations) or callable(chats)):
        raise WrongTypeError(f"chats must be Conversations, not {type(chats).__name__}")
    check_callable("tenant", tenant)
    if context is not None:
        check_callable("context", context)
    api = _Endpoints(
        chats, tenant, context, check_count("max_body", max_body), Redactor(show_errors)
    )
    routes = []
    for name, dialect in _DIALECTS.items():
        one = f"/{name}/{{id:path}}"
        routes += [
            Route(f"/{name}", partial(api.post, dialect), methods=["POST"]),
            Route(f"{one}/stream", partial(api.stream, dialect)),
            Route(f"{one}/stop", api.stop, methods=["POST"]),
            Route(f"{one}/messages", partial(api.messages, dialect)),
        ]
    refused = HTTPException, CallError, InputError, EncodeError, ClientDisconnect
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(refused, _refuse))


@dataclass(frozen=True)
class _Endpoints:
    chats: Conversations | Callable[[Request], Conversations]
    tenant: Callable[[Request], Any]
    context: Callable[[Request], object] | None
    max_body: int
    redactor: Redactor

    async def post(self, dialect: _Dialect, request: Request) -> Response:
        tenant = await self._tenant_of(request)
        submission, encoder = dialect.read(await read_body(request, self.max_body))
        chat = self._chat(request, tenant, submission.chat_id)
        context = await self._context_of(request)
        return self._respond(encoder, chat, await submission.submit(chat, context), context)

    async def stream(self, dialect: _Dialect, request: Request) -> Response:
        chat = await self._chat_in_path(request)
        # A turn that is over is replayed too: it may have ended while the client was away.
        if (turn := await chat.turn()) is None:
            return Response(status_code=204, headers={"cache-control": "no-store"})
        context = await self._context_of(request)
        return self._respond(dialect.encoder, chat, Start(turn), context)

    async def stop(self, request: Request) -> Response:
        chat = await self._chat_in_path(request)
        # It has no body, so only a browser that is on another origin must name a type.
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            require_json(request)
        turn = await chat.interrupt()
        return json_response({"stopped": turn is not None and turn.status == "interrupted"})

    async def messages(self, dialect: _Dialect, request: Request) -> Response:
        chat = await self._chat_in_path(request)
        limit = _number(request, "limit", MAX_PAGE) or 200
        before = _number(request, "before", 2**53)
        steps = await chat.transcript(limit=limit, before=before)
        turn = await chat.turn(steps[-1].call_id) if steps else None
        page = dialect.history(self.redactor.steps(steps), turn and self.redactor.turn(turn))
        first = steps[0].metadata["position"] if steps else None
        return json_response({**page, "status": turn and turn.status, "before": first})

    def _respond(self, make: MakeEncoder, chat: Chat, start: Start, context: object) -> Response:
        encoder = make(Feed(chat, start, self.redactor, context))
        return EventStream(encoder.stream(), encoder.headers)

    async def _tenant_of(self, request: Request) -> str:
        tenant = await call_hook(self.tenant, request)
        if not isinstance(tenant, str | None):
            raise WrongTypeError(f"tenant must return text or None, not {type(tenant).__name__}")
        if not tenant:
            raise CallError("unauthorized", "the request belongs to no tenant")
        request.state.tenant = tenant
        return tenant

    async def _context_of(self, request: Request) -> object:
        return None if self.context is None else await call_hook(self.context, request)

    async def _chat_in_path(self, request: Request) -> Chat:
        return self._chat(request, await self._tenant_of(request), request.path_params["id"])

    def _chat(self, request: Request, tenant: str, id: str) -> Chat:
        chats = self.chats if isinstance(self.chats, Conversations) else self.chats(request)
        return chats.get(id, tenant=tenant)


def _number(request: Request, name: str, most: int) -> int | None:
    if (text := request.query_params.get(name)) is None:
        return None
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}")
    return int(text)


async def _refuse(request: Request, error: Exception) -> Response:
    """Answer with a code for programs and a message for people."""
    status, code, headers = 400, "invalid_request", None
    message: object = str(error)
    if isinstance(error, HTTPException):
        status, code, message, headers = error.status_code, "refused", error.detail, error.headers
    elif isinstance(error, EncodeError):
        status, code = 413, "too_large"
    elif isinstance(error, CallError | StoreFormatError):
        public = public_error(error)
        status, code, message = STATUSES.get(public.code, 503), public.code, public.message
    return json_response({"error": {"code": code, "message": message}}, status, headers)
