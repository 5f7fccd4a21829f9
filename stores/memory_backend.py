"""The documented import path of what a memory backend implements."""

from .backends.memory_protocol import SWEEP, MemoryBackend, StoredRecord
from .model.bm25 import term_weight

__all__ = ["SWEEP", "MemoryBackend", "StoredRecord", "term_weight"]
