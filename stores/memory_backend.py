"""The documented import path of what a memory backend implements."""

from .backends.memory_protocol import MemoryBackend, StoredRecord

__all__ = ["MemoryBackend", "StoredRecord"]
