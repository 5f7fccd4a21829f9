"""Remote calls and durable edges between processes, over NATS.

All code that uses the NATS client belongs here. It needs the `nats` extra, and asyncio.
"""

from .calling import remote
from .edges import DurableEdge
from .reading import DeadLetter, Reader
from .serving import Worker, serve

__all__ = ["DeadLetter", "DurableEdge", "Reader", "Worker", "remote", "serve"]
