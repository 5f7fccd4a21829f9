"""What a database must implement to hold a `Memory`: the protocol `MemoryBackend`."""

from .backends.memory_protocol import SWEEP, MemoryBackend, StoredRecord
from .model.bm25 import term_weight

__all__ = ["SWEEP", "MemoryBackend", "StoredRecord", "term_weight"]
