"""Calls and flows between processes, over NATS. This needs the `nats` extra, and asyncio."""

from .calling import remote
from .serving import Worker, serve

__all__ = ["Worker", "remote", "serve"]
