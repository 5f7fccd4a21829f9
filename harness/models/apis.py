"""The three wire formats. Each is a request builder and a reply reader, which do no I/O."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from frameweave.frames import ModelCall

from .anthropic_reader import MessageReader
from .anthropic_request import messages_body
from .draft import Draft
from .openai_reader import ChatReader
from .openai_request import chat_body
from .responses_reader import ResponseReader
from .responses_request import responses_body


class ReplyReader(Protocol):
    """Writes one server reply into a draft."""

    async def read(self, data: str | bytes) -> bool:
        """Take one event (text) or a whole reply (bytes), and return whether it was the last.

        Raises `CallError` for the server's error or a passed limit, and `msgspec.DecodeError` for
        data in an unknown form.
        """

    @property
    def complete(self) -> bool:
        """Whether the answer is whole, even if nothing more comes."""

    def finish(self) -> None:
        """Move what was held back, such as tool calls, into the draft."""


class Api(Struct, frozen=True):
    """A wire format. `pdf_urls` says whether the server fetches a PDF from its address."""

    path: str
    body: Callable[[str, ModelCall], dict[str, Any]]
    reader: Callable[[Draft], ReplyReader]
    pdf_urls: bool


class WireRequest(Struct):
    """All that a transport needs to send one request and read its reply."""

    api: Api
    body: dict[str, Any]
    headers: dict[str, str] = {}


CHAT = Api("/chat/completions", chat_body, ChatReader, pdf_urls=False)
RESPONSES = Api("/responses", responses_body, ResponseReader, pdf_urls=True)
MESSAGES = Api("/v1/messages", messages_body, MessageReader, pdf_urls=True)
