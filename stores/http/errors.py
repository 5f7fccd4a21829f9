"""What an HTTP status or a server's error body means to a caller."""

import re
from typing import Any

import msgspec

from frameweave.frames import CallError

RETRYABLE_CODES = ("rate_limited", "timeout", "unavailable")
SPENT_QUOTA = "insufficient_quota"

_CODES = {
    401: "unauthorized", 402: "quota", 403: "unauthorized", 408: "timeout", 429: "rate_limited",
}  # fmt: skip
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|prompt is too long"
)
_TRANSIENT = re.compile(r"overloaded|rate_limit|server_error|api_error|timeout|unavailable")


def code_for_status(status: int) -> str:
    """The error code for a status that is not a success. See `RETRYABLE_CODES`."""
    usual = "unavailable" if status >= 500 else "bad_request" if status >= 400 else "bad_reply"
    return _CODES.get(status, usual)


class ServerError(CallError):
    """A model server's error, with its `status`, or with None if it came inside a stream.

    `code` is `context_overflow` or `model_error`. A spent quota is never retryable.
    """

    def __init__(self, body: object, status: int | None = None) -> None:
        text, labels = _message_and_labels(body)
        self.status = status
        if status is None:
            opening = "the server broke off its answer"
            retryable = bool(_TRANSIENT.search(labels) or re.search(r"\b(429|5\d\d)\b", labels))
        else:
            opening = f"the server answered {status}"
            # Model servers answer 409 for a lock timeout, which their SDKs retry too.
            retryable = status == 409 or code_for_status(status) in RETRYABLE_CODES
        super().__init__(
            "context_overflow" if _OVERFLOW.search(f"{labels} {text}") else "model_error",
            opening + (f" ({labels})" if labels else "") + (f": {text}" if text else ""),
            retryable and SPENT_QUOTA not in labels,
        )


def _message_and_labels(body: Any) -> tuple[str, str]:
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
