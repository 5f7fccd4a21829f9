"""What a server's errors mean to a caller."""

import re
from typing import Any

import msgspec

from frameweave.frames import CallError

_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|prompt is too long"
)
_PASSING = re.compile(r"overloaded|rate_limit|server_error|api_error|timeout|unavailable")


class ServerError(CallError):
    """The server said no: with a `status`, or with None in the middle of a stream."""

    def __init__(self, body: object, status: int | None = None) -> None:
        text, labels = _read(body)
        self.status = status
        if status is None:
            opening = "the server broke off its answer"
            retryable = bool(_PASSING.search(labels) or re.search(r"\b(429|5\d\d)\b", labels))
        else:
            opening = f"the server answered {status}"
            retryable = status in (408, 409, 429) or status >= 500
        super().__init__(
            "context_overflow" if _OVERFLOW.search(f"{labels} {text}") else "model_error",
            opening + (f" ({labels})" if labels else "") + (f": {text}" if text else ""),
            retryable and "insufficient_quota" not in labels,
        )


def cut_short() -> CallError:
    return CallError("unavailable", "the connection ended before the answer did", retryable=True)


def _read(body: Any) -> tuple[str, str]:
    """The message, and the type and code, of an error in any shape, JSON or not."""
    if isinstance(body, str):
        try:
            body = msgspec.json.decode(body)
        except (ValueError, RecursionError):
            return body.strip(), ""
    if isinstance(body, dict):
        body = body.get("error") or body
    if not isinstance(body, dict):
        return str(body), ""
    labels = dict.fromkeys(str(body[key]) for key in ("type", "code") if body.get(key))
    return str(body.get("message") or body.get("detail") or body), ", ".join(labels)
