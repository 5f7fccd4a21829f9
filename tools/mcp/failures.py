"""Says what a failed request to an MCP server means, and whether the server may have acted."""

import re
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from frameweave.frames import CallError
from frameweave.frames.errors import unwrap_first
from frameweave.stores.http.errors import RETRYABLE_CODES, code_for_status

_NO_SESSION = re.compile(
    rb"session[ _-]?(id|not found|expired)|(invalid|unknown) session|not initialized", re.I
)
"""Many servers answer 400 with such words, where the protocol asks for 404."""

_STAND_INS = ("Server returned an error response", "Not Found")
"""The SDK's messages for an HTTP error whose body is no message of the protocol."""


@dataclass
class Attempt:
    """What HTTP said to one call or handshake. The SDK's errors do not keep the status."""

    accepted: bool = False
    status: int | None = None
    retry_after: str = ""
    no_session: bool = False

    def was_forgotten(self, error: MCPError) -> bool:
        """Whether the server refused the call unrun, because it no longer knows our session."""
        # A tool may have an argument that is named for a session too.
        in_words = self.no_session and error.code != types.INVALID_PARAMS
        return not self.accepted and (in_words or isinstance(error, SessionNotFoundError))


ATTEMPT: ContextVar[Attempt] = ContextVar("frameweave.mcp_attempt")
"""The SDK sends each request in the context of the task that made it."""


async def note_response(response: httpx2.Response) -> None:
    """An HTTP client's response hook, which fills in the current `Attempt`."""
    attempt = ATTEMPT.get(None)
    if attempt is None or response.request.method != "POST":
        return
    attempt.accepted |= response.is_success
    attempt.status = response.status_code if response.is_error else None
    attempt.retry_after = response.headers.get("retry-after", "")
    if response.status_code == 400:
        attempt.no_session = bool(_NO_SESSION.search(await _start_of_body(response)))


async def _start_of_body(response: httpx2.Response) -> bytes:
    if response.headers.get("content-type", "").lower().startswith("application/json"):
        return await response.aread()  # The SDK reads all of it next.
    return await anext(response.aiter_bytes(), b"")


def call_error(name: str, error: MCPError, attempt: Attempt, can_return: bool) -> CallError:
    """The error for a call to the server `name`. `can_return` says that it may come back."""
    if isinstance(error, ConnectionClosedError):
        unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        # The SDK also connects to resume the broken reply to a call that the server has taken.
        unsent = unreached and not attempt.accepted
        return gone_error(name, "did not run" if unsent else "may have run", can_return)
    if attempt.was_forgotten(error):
        return CallError("unavailable", f"the MCP server {name!r} keeps ending our session", True)
    # The newer protocol sends its own errors, such as bad arguments, with 400 and 404.
    is_protocol_error = attempt.status in (400, 404) and error.message not in _STAND_INS
    if attempt.status is None or is_protocol_error:
        code = "invalid_arguments" if error.code == types.INVALID_PARAMS else "tool_error"
        return CallError(code, error.message)
    code = "unavailable" if attempt.status == 404 else code_for_status(attempt.status)
    message = f"the MCP server {name!r} {_answered(error, attempt)}"
    if attempt.status >= 500:
        message += ", and the call may have run"
    return CallError(code, message, code in RETRYABLE_CODES)


def gone_error(name: str, outcome: str, can_return: bool) -> CallError:
    """The error for a call to a server that is no longer there."""
    message = f"the MCP server {name!r} has gone, and the call {outcome}"
    return CallError("unavailable", message, can_return)


def open_error(name: str, error: BaseException, attempt: Attempt, seconds: float) -> CallError:
    """The error for a server that could not be started, reached or asked for its tools."""
    error, code = unwrap_first(error), "unavailable"
    if isinstance(error, TimeoutError):
        reason = f"no answer within {seconds:g} s"
    elif isinstance(error, ConnectionClosedError) and error.__cause__ is not None:
        reason = str(error.__cause__) or type(error.__cause__).__name__
    elif isinstance(error, ConnectionClosedError) and attempt.status is None:
        reason = "it ended before it had listed its tools"
    elif isinstance(error, MCPError) and attempt.status is not None:
        reason = f"it {_answered(error, attempt)}"
        code = code_for_status(attempt.status) if attempt.status in (401, 403, 429) else code
    else:
        reason = str(error) or type(error).__name__
    return CallError(
        code, f"cannot open the MCP server {name!r}: {reason}", code in RETRYABLE_CODES
    )


def _answered(error: MCPError, attempt: Attempt) -> str:
    detail = "" if error.message in _STAND_INS else f" ({error.message})"
    wait = f", and asks for a wait of {attempt.retry_after} s"
    return f"answered {attempt.status}{detail}{wait if attempt.retry_after.isdigit() else ''}"
