"""Search and memory, in one SQLite file or PostgreSQL database.

Start with `open_store`. A `Store` holds `Document`s, and searches their passages by text, vector
and filter. Its `trees` arrange them by folder and heading, and its `memory` holds JSON records.
"""

from .core.open_store import open_store
from .core.retriever import Retriever
from .core.store import Store
from .filters import (
    Filter,
    FilterParseError,
    and_filters,
    cites_doc,
    field_filter,
    filter_from_json,
    filter_to_json,
    format_filter,
    graph_filter,
    heading_filter,
    leaf_scope,
    located_in,
    not_filter,
    or_filters,
    parse_filter,
    predicate_filter,
    spatial_filter,
    temporal_filter,
    text_filter,
    tree_filter,
    written_between,
)
from .memory.context import Context, ContextCache, LocalCache
from .memory.records import Memory, MemoryRecord
from .memory.redis_cache import RedisCache
from .model.documents import Box, Document, Fact, Passage, Period, Section
from .model.embedder import Embedder
from .model.errors import EmbeddingMismatchError, StoreFormatError, StoreUnavailableError
from .model.results import Hit, Plan, SearchQuery, SearchReply, SearchResult, StoreInfo
from .trees.client import TreeClient
from .trees.summaries import build_tree
from .trees.traversal import (
    Traversal,
    TraversalContext,
    default_labeler,
    default_leaf_selector,
    traverse_tree,
)
from .trees.tree_store import TreeStore

__all__ = [
    "Box",
    "Context",
    "ContextCache",
    "Document",
    "Embedder",
    "EmbeddingMismatchError",
    "Fact",
    "Filter",
    "FilterParseError",
    "Hit",
    "LocalCache",
    "Memory",
    "MemoryRecord",
    "Passage",
    "Period",
    "Plan",
    "RedisCache",
    "Retriever",
    "SearchQuery",
    "SearchReply",
    "SearchResult",
    "Section",
    "Store",
    "StoreFormatError",
    "StoreInfo",
    "StoreUnavailableError",
    "Traversal",
    "TraversalContext",
    "TreeClient",
    "TreeStore",
    "and_filters",
    "build_tree",
    "cites_doc",
    "default_labeler",
    "default_leaf_selector",
    "field_filter",
    "filter_from_json",
    "filter_to_json",
    "format_filter",
    "graph_filter",
    "heading_filter",
    "leaf_scope",
    "located_in",
    "not_filter",
    "open_store",
    "or_filters",
    "parse_filter",
    "predicate_filter",
    "spatial_filter",
    "temporal_filter",
    "text_filter",
    "traverse_tree",
    "tree_filter",
    "written_between",
]
