"""Decides which media a model is sent, and what stands in for the rest.

Only the user's latest message is worth failing a call for. Anything older stays in the history,
so an error for it would end the conversation for good.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from frameweave.frames import CallError, Media, Message, ModelCall
from frameweave.frames.media import MAX_MEDIA_BYTES, describe
from frameweave.frames.models import SYSTEM_ROLES

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

Objection = Callable[[Message, Media], str | None]
"""Says why a piece of a message cannot be sent, or gives None if it can."""


def is_image(media: Media) -> bool:
    return media.mime_type.startswith("image/")


def is_pdf(media: Media) -> bool:
    return media.mime_type == "application/pdf"


def fit_media(request: ModelCall, *, pdf_urls: bool) -> ModelCall:
    """Keep the images and PDFs that the API takes, newest first, up to `MAX_MEDIA_BYTES` in all.

    Raises `CallError` if that leaves out media of the user's latest message or a system message.
    """
    if not any(message.media for message in request.messages):
        return request
    room = MAX_MEDIA_BYTES

    def objection(message: Message, media: Media) -> str | None:
        nonlocal room
        if reason := _unsupported(message, media, pdf_urls):
            return reason
        if len(media.data or b"") > room:
            return f"a request may hold {MAX_MEDIA_BYTES:,} bytes of media"
        room -= len(media.data or b"")
        return None

    messages, latest = list(request.messages), _latest_question(request.messages)
    for place in sorted(range(len(messages)), key=lambda place: (place != latest, -place)):
        required = place == latest or messages[place].role in SYSTEM_ROLES
        messages[place] = _leave_out(messages[place], objection, required)
    return replace(request, messages=tuple(messages))


def without_media(request: ModelCall, kind: Callable[[Media], bool]) -> ModelCall:
    """Put placeholders for media of one kind, except in the user's latest message."""

    def objection(message: Message, media: Media) -> str | None:
        return "the model cannot take it" if kind(media) else None

    latest = _latest_question(request.messages)
    messages = (
        message if place == latest else _leave_out(message, objection, required=False)
        for place, message in enumerate(request.messages)
    )
    return replace(request, messages=tuple(messages))


def required_media(request: ModelCall) -> tuple[Media, ...]:
    """The media that `without_media` never leaves out."""
    latest = _latest_question(request.messages)
    return () if latest is None else request.messages[latest].media


def _latest_question(messages: Sequence[Message]) -> int | None:
    return next((n for n in reversed(range(len(messages))) if messages[n].role == "user"), None)


def _unsupported(message: Message, media: Media, pdf_urls: bool) -> str | None:
    if message.role not in ("user", "tool"):
        return f"a message with the role {message.role!r} can hold only text"
    unknown_image = media.mime_type == "image/*" and media.data is None
    if not (media.mime_type in _IMAGE_TYPES or unknown_image or is_pdf(media)):
        return "models take only PNG, JPEG, GIF, WebP and PDF"
    if media.data is not None:
        return None if media.data else "it is empty"
    if not str(media.url).lower().startswith(("http://", "https://")):
        return "a model can fetch only http and https addresses"
    return "this API takes a PDF only as data" if is_pdf(media) and not pdf_urls else None


def _leave_out(message: Message, objection: Objection, required: bool) -> Message:
    kept, notes = [], []
    for media in message.media:
        if (reason := objection(message, media)) is None:
            kept.append(media)
        elif required:
            raise CallError("invalid_arguments", f"cannot send {describe(media)}: {reason}")
        else:
            notes.append(f"[{describe(media)} is not shown: {reason}]")
    if not notes:
        return message
    content = "\n".join(filter(None, [message.content, *notes]))
    return replace(message, content=content, media=tuple(kept))
