"""What servers refuse, and how to ask again.

An address does not say which server or model is behind it. So each request goes out in its API's
standard form, and a refusal that matches a row of `QUIRKS` is retried with that row's fix.

To support another server, add a row here and its contract to `tests/harness/models/test_quirks.py`.
"""

import re
from collections.abc import Callable, Iterable, Set
from typing import Literal

from msgspec import Struct

from frameweave.frames import CallError, Media, ModelCall
from frameweave.frames.media import describe
from frameweave.stores.http.errors import ServerError

from . import fixes
from .apis import CHAT, MESSAGES, RESPONSES, Api, WireRequest
from .media import fit_media, is_image, is_pdf, required_media, without_media

# OpenRouter refuses with 404, and llama.cpp at times with 500.
_REFUSALS = (400, 404, 413, 415, 422, 500)
_ANY = (CHAT, RESPONSES, MESSAGES)


class Quirk(Struct, frozen=True):
    """One refusal and its fix.

    Args:
        refusal: a pattern to find in the server's error, in any case.
        call: rewrites the call, before the request is built.
        wire: edits the request that was built.
        move_to: another API to use.
        media: the kind of media that is refused, and left out.
        scope: how long the fix is remembered once it has worked. A refusal that may be due to one
            call's own content or settings must not change others for long.
    """

    apis: tuple[Api, ...]
    refusal: str
    call: Callable[[ModelCall], ModelCall] | None = None
    wire: Callable[[WireRequest], None] | None = None
    move_to: Api | None = None
    media: Callable[[Media], bool] | None = None
    scope: Literal["call", "connection", "model"] = "connection"


def _unsupported(subject: str) -> str:
    words = "unsupported|not support|not permitted|unrecognized|unknown|invalid value"
    return rf"\A(?=.*({words})).*({subject})"


# The first row that matches and changes the request is taken. Fixes apply in this order too.
QUIRKS = {
    # OpenAI and Azure
    "responses_only": Quirk(
        (CHAT,), r"v1/responses|responses api", move_to=RESPONSES, scope="model"
    ),
    "max_completion_tokens": Quirk(
        (CHAT,), _unsupported("max_completion_tokens"), wire=fixes.rename_max_tokens, scope="model"
    ),
    "no_sampling": Quirk(
        (CHAT, RESPONSES), _unsupported("temperature|top_p"), wire=fixes.drop_sampling
    ),
    "always_reasons": Quirk(
        (CHAT, RESPONSES), _unsupported("reasoning.effort|'none'"), call=fixes.allow_reasoning
    ),
    "no_encrypted_reasoning": Quirk(
        (RESPONSES,),
        _unsupported(r"encrypted.content|\binclude\b"),
        wire=fixes.drop_encrypted_reasoning,
    ),
    "foreign_reasoning": Quirk(
        (RESPONSES,),
        r"encrypted.content|without its required|items are not persisted",
        call=fixes.drop_state,
        scope="call",
    ),
    # Claude
    "bound_thinking": Quirk(
        (MESSAGES,),
        r"bound to a different conversation",
        wire=fixes.drop_stale_thinking,
        scope="model",
    ),
    "invalid_thinking": Quirk(
        (MESSAGES,),
        r"block_binding|thinking-binding|thinking.? block",
        call=fixes.drop_thinking,
        scope="call",
    ),
    "complex_schema": Quirk(
        (MESSAGES,), r"schema|grammar|output_config", call=fixes.drop_schema, scope="call"
    ),
    "repeated_call_ids": Quirk(
        (MESSAGES,), r"ids must be unique", wire=fixes.number_tool_uses, scope="call"
    ),
    # Gemini
    "unsigned_calls": Quirk((CHAT,), r"missing a .?thought_signature", wire=fixes.sign_calls),
    "pdf_as_image": Quirk((CHAT,), r"invalid content part type: file", wire=fixes.pdf_as_image),
    # Gemini and Groq
    "no_schema_with_tools": Quirk(
        (CHAT,),
        r"function calling with a response mime type|cannot be combined with tool",
        call=fixes.drop_schema,
        scope="call",
    ),
    # Mistral. OpenAI limits the length of an id too.
    "short_call_ids": Quirk(
        (CHAT,), r"tool call id was|(\.id|tool_call_id)': string too long", wire=fixes.number_calls
    ),
    "no_user_after_tool": Quirk(
        (CHAT,), r"role 'user' after role 'tool'", wire=fixes.acknowledge_results
    ),
    # DeepSeek
    "json_object": Quirk(
        (CHAT,), r"\A(?!.*invalid schema).*(response_format|json_schema)", wire=fixes.use_json_mode
    ),
    "reasoning_always": Quirk(
        (CHAT,),
        r"\A(?=.*(missing|passed back)).*reasoning_content",
        wire=fixes.add_empty_reasoning,
    ),
    # Servers that refuse fields that they do not know, such as Mistral and Groq
    "no_stream_options": Quirk(
        (CHAT,), r"stream_options", wire=fixes.drop_stream_options, scope="model"
    ),
    "no_signatures": Quirk(
        (CHAT,), _unsupported("extra_content|reasoning_details"), wire=fixes.drop_signatures
    ),
    "no_reasoning": Quirk(
        (CHAT,),
        _unsupported(r"reasoning(?![_ .](effort|model|details))|['`]thinking['`]"),
        call=fixes.drop_reasoning,
    ),
    # Chat templates, on vLLM and llama.cpp
    "alternating_roles": Quirk((CHAT,), r"roles must alternate", call=fixes.merge_neighbours),
    # Claude, Mistral and DeepSeek, often only while thinking
    "ask_for_tool": Quirk(_ANY, r"tool_choice", call=fixes.ask_for_tool, scope="call"),
    "no_prefill": Quirk(
        _ANY, r"prefill|expected last role", call=fixes.end_with_user, scope="call"
    ),
    # Any model may lack vision, or refuse one file.
    "no_images": Quirk(
        _ANY,
        r"support image input|image input is not supported|image_url is only supported"
        r"|unknown variant .image_url|not a multimodal model",
        media=is_image,
    ),
    "refused_image": Quirk(
        _ANY,
        r"image|too.large|must be a string|should be 'input text'",
        media=is_image,
        scope="call",
    ),
    "refused_pdf": Quirk(
        _ANY,
        r"pdf|(\b|_)file|document|too.large|content\[\]\.type|must be a string"
        r"|should be 'input text'",
        media=is_pdf,
        scope="call",
    ),
}


def build_request(api: Api, model: str, request: ModelCall, active: Set[str]) -> WireRequest:
    """The request with the fixes named in `active`. Raises `CallError` as `fit_media` does."""
    quirks = [quirk for name, quirk in QUIRKS.items() if name in active] if active else []
    api = next((quirk.move_to for quirk in quirks if quirk.move_to), api)
    quirks = [quirk for quirk in quirks if api in quirk.apis]
    request = fit_media(request, pdf_urls=api.pdf_urls)
    for quirk in quirks:
        if quirk.media:
            request = without_media(request, quirk.media)
    for quirk in quirks:
        if quirk.call:
            request = quirk.call(request)
    wire = WireRequest(api, api.body(model, request))
    for quirk in quirks:
        if quirk.wire:
            quirk.wire(wire)
    return wire


def matching_quirks(api: Api, error: ServerError) -> list[str]:
    """The names of the rows whose refusal this may be, in order."""
    if error.status not in _REFUSALS or error.code != "model_error":
        return []
    return [
        name
        for name, quirk in QUIRKS.items()
        if api in quirk.apis and re.search(quirk.refusal, error.message, re.IGNORECASE | re.DOTALL)
    ]


def explain_refusal(request: ModelCall, error: ServerError, matches: Iterable[str]) -> CallError:
    """The error for a refusal that no fix helps. It names the media, if that was the cause."""
    kinds = [kind for name in matches if (kind := QUIRKS[name].media)]
    refused = [media for media in required_media(request) if any(kind(media) for kind in kinds)]
    if not refused:
        return error
    named = " and ".join(map(describe, refused[:3]))
    return CallError("invalid_arguments", f"the model cannot take {named}: {error.message}")
