"""Serves `Conversations` over HTTP, to AG-UI and AI SDK clients.

It needs the `asgi` extra. `chat_app` makes an app that runs alone or mounts in another.
"""

# `app` has the routes. A protocol, `ag_ui` or `ai_sdk`, reads a body into a `submission`, and its
# `encoder` turns the frames of a `feed` into events, which `transport` sends. `public` decides what
# a client may see.

from frameweave.frames.errors import needs_extra

with needs_extra("asgi"):
    from .app import chat_app

__all__ = ["chat_app"]
