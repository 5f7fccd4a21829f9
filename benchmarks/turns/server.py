"""A model server on loopback, in a process of its own, for OpenAI's chat API and Anthropic's.

A base URL's path is `/TOKENS/GAP`: the answer's length, and the milliseconds between its tokens.
Each token is one HTTP chunk, and its text is the `time.monotonic()` at which it was due.
"""

import asyncio
import json
import multiprocessing
import re
import socket
from collections import defaultdict
from contextlib import contextmanager
from time import monotonic

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
PLACEHOLDER = "#" * 16
"""As long as a token, so that a token can replace it in a finished chunk."""


def chunk(data, name=None):
    text = data if isinstance(data, str) else json.dumps(data, separators=(",", ":"))
    event = ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def chat(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    about = {"id": "chatcmpl-" + "0" * 29, "object": "chat.completion.chunk", "model": "bench"}
    return chunk(about | {"created": 1, "system_fingerprint": "fp_0", "choices": [choice]})


def typed(kind, **fields):
    return chunk({"type": kind, **fields}, kind)


USAGE = {"input_tokens": 1, "output_tokens": 1}
MESSAGE = {"id": "msg_0", "type": "message", "role": "assistant", "model": "bench", "content": []}
CHAT = (
    chat(role="assistant", content=""),
    chat(content=PLACEHOLDER),
    chat("stop") + chunk("[DONE]"),
)
MESSAGES = (
    typed("message_start", message=MESSAGE | {"usage": USAGE})
    + typed("content_block_start", index=0, content_block={"type": "text", "text": ""}),
    typed("content_block_delta", index=0, delta={"type": "text_delta", "text": PLACEHOLDER}),
    typed("content_block_stop", index=0)
    + typed("message_delta", delta={"stop_reason": "end_turn"}, usage=USAGE)
    + typed("message_stop"),
)


def stamped(template, millisecond):
    return template.replace(PLACEHOLDER.encode(), b"%15.3f " % (millisecond / 1000))


class Answerer(asyncio.Protocol):
    """One connection. `agenda` lists, by millisecond, those that then owe a token."""

    def __init__(self, agenda):
        self.agenda, self.received = agenda, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, blank, body = self.received.partition(b"\r\n\r\n")
        if not blank or len(body) < int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            return
        self.received = b""
        _, tokens, gap, *path = head.split()[1].split(b"/")
        self.left, self.gap = int(tokens), int(gap)
        opening, self.token, closing = MESSAGES if path[-1] == b"messages" else CHAT
        self.closing, now = closing + LAST_CHUNK, int(monotonic() * 1000)
        if self.gap:
            self.transport.write(HEAD + opening)
            self.agenda[now + self.gap].append(self)
        else:
            answer = stamped(self.token, now) * self.left
            self.transport.write(HEAD + opening + answer + self.closing)

    def send_token(self, due):
        if self.transport.is_closing():
            return
        self.left -= 1
        self.transport.write(stamped(self.token, due) + (b"" if self.left else self.closing))
        if self.left:
            self.agenda[due + self.gap].append(self)


async def serve(listener):
    agenda, done = defaultdict(list), int(monotonic() * 1000)
    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: Answerer(agenda), sock=listener, backlog=4096)
    while True:
        await asyncio.sleep(0.0005)
        for due in range(done + 1, int(monotonic() * 1000) + 1):
            for answerer in agenda.pop(due, ()):
                answerer.send_token(due)
            done = due


@contextmanager
def model_server():
    """Yields the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=lambda: asyncio.run(serve(listener)), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()
