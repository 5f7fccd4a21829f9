"""Search stores, filters, ingest and memory."""

from .documents import Box, Document, Fact, Passage, Period, Section
from .embedding import Embedder

__all__ = ["Box", "Document", "Embedder", "Fact", "Passage", "Period", "Section"]
