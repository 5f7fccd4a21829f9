"""Checks of what callers give a conversation, which often comes straight from a client."""

from collections.abc import Mapping

from frameweave.frames import InputError, Media, Message, UsageError, WrongTypeError
from frameweave.frames.checks import check_count
from frameweave.stores.backends.journal_protocol import END

MAX_ID_BYTES = 512


def user_message(parts: tuple[str | Media, ...]) -> Message:
    """Join the texts into one, with a blank line between them."""
    for part in parts:
        if not isinstance(part, str | Media):
            raise WrongTypeError(f"a message is made of text and Media, not {type(part).__name__}")
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    media = tuple(part for part in parts if isinstance(part, Media))
    if not (text.strip() or media):
        raise InputError("a message needs some text or media")
    return Message("user", text, media=media)


def check_answers(approve: Mapping[str, bool] | None) -> dict[str, bool]:
    """Only True approves: text such as "no" must not pass for it."""
    if approve is None:
        return {}
    if not isinstance(approve, Mapping) or not all(
        isinstance(call_id, str) and isinstance(answer, bool) for call_id, answer in approve.items()
    ):
        raise WrongTypeError("approve must map each call_id to True or False")
    return dict(approve)


def check_optional_id(name: str, value: str | None) -> str | None:
    """As `check_id`, but None passes."""
    return None if value is None else check_id(name, value)


def check_message_id(name: str, value: str | None) -> str | None:
    """A message's id is longer than that of its turn. None passes."""
    return None if value is None else check_id(name, value, 2 * MAX_ID_BYTES)


def check_id(name: str, value: str, limit: int = MAX_ID_BYTES) -> str:
    """Return `value` if it is short Unicode text."""
    if not isinstance(value, str):
        raise WrongTypeError(f"{name} must be text, not {type(value).__name__}")
    try:
        size = len(value[: limit + 1].encode())
    except UnicodeEncodeError:
        raise InputError(f"{name} has half a surrogate pair, so it is not Unicode text") from None
    if not 0 < size <= limit:
        raise InputError(f"{name} must take from 1 to {limit:,} bytes")
    return value


def check_position(name: str, value: int) -> int:
    """Return `value` if a journal could have that position."""
    if check_count(name, value, least=0) >= END:
        raise UsageError(f"{name} is too large to be a position")
    return value
