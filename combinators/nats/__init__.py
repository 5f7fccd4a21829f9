"""Remote calls and durable edges between processes, over NATS.

`serve` offers a duplex to other processes, and `remote` calls it. A `DurableEdge` keeps frames on
the server's disk between two flows. All need the `nats` extra, and asyncio.

Their first connection raises `CallError` if it fails. After that, the client reconnects for ever.
Error messages never show an address's credentials. Credentials files need the `nkeys` package.
"""

from .calling import remote
from .edges import DurableEdge
from .reading import DeadLetter, Reader
from .serving import Worker, serve

__all__ = ["DeadLetter", "DurableEdge", "Reader", "Worker", "remote", "serve"]
