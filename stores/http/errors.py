"""What an HTTP status or a server's error body means to a caller."""

import re
from typing import Any

import msgspec

from frameweave.frames import CallError

RETRYABLE_CODES = ("rate_limited", "timeout", "unavailable")

_CODES = {
    401: "unauthorized", 402: "quota", 403: "unauthorized", 408: "timeout", 429: "rate_limited",
}  # fmt: skip
_OVERFLOW = re.compile(
    r"""context_length_exceeded | exceeds?\ the\ context\ window  # OpenAI, Azure
    | maximum\ (context|prompt)\ length  # OpenRouter, Mistral, DeepSeek, vLLM, xAI
    | (prompt|input)\ is\ too\ long | exceeds?\ context\ limit  # Claude, Bedrock
    | input\ token\ count.{0,40}exceeds  # Gemini
    | reduce\ the\ length\ of\ the\ messages  # Groq
    | exceed_context_size | exceeds\ the\ available\ context  # llama.cpp
    | (exceeds|greater\ than|longer\ than).{0,30}(context|model)\ (length|window)""",
    re.VERBOSE | re.IGNORECASE,
)
_SPENT_QUOTA = re.compile(
    r"""insufficient_quota | credit_balance_exhausted | billing_hard_limit  # OpenAI, Azure
    | (spend|usage)_limit_(exceeded|reached)  # OpenAI, Claude
    | credits\ are\ depleted | spending\ cap  # Gemini
    | [a-z]PerDay | tokens\ per\ day | models-per-day  # Daily, at Gemini, Groq and OpenRouter""",
    re.VERBOSE | re.IGNORECASE,
)
_TRANSIENT = re.compile(r"overloaded|rate_limit|server_error|api_error|timeout|unavailable")


def code_for_status(status: int) -> str:
    """The error code for a status that is not a success. See `RETRYABLE_CODES`."""
    usual = "unavailable" if status >= 500 else "bad_request" if status >= 400 else "bad_reply"
    return _CODES.get(status, usual)


def is_spent_quota(body: object) -> bool:
    """Whether an error's body says that waiting a little will not help, though it is a 429."""
    return bool(_SPENT_QUOTA.search(str(body)))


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
        overflow = status != 429 and _OVERFLOW.search(f"{labels} {text}")
        super().__init__(
            "context_overflow" if overflow else "model_error",
            opening + (f" ({labels})" if labels else "") + (f": {text}" if text else ""),
            retryable and not overflow and not is_spent_quota(body),
        )


def _message_and_labels(body: Any) -> tuple[str, str]:
    """The message, and the type and code, of an error in any shape, JSON or not."""
    if isinstance(body, str):
        try:
            body = msgspec.json.decode(body)
        except (ValueError, RecursionError):
            return body.strip(), ""
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    if not isinstance(body, dict):
        return str(body), ""
    labels = dict.fromkeys(str(body[key]) for key in ("type", "code") if body.get(key))
    text = str(body.get("message") or body.get("detail") or body)
    # OpenRouter's own message is only "Provider returned error".
    if isinstance(metadata := body.get("metadata"), dict) and metadata.get("raw"):
        text = f"{text}: {metadata['raw']}"
    return text, ", ".join(labels)
