"""Search stores, filters, ingest and memory."""

from .context import Context, ContextCache, LocalCache
from .documents import Box, Document, Fact, Passage, Period, Section
from .embedding import Embedder
from .errors import EmbeddingMismatchError, StoreFormatError, StoreUnavailableError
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
from .memory import Memory, MemoryRecord
from .opening import open_store
from .redis_cache import RedisCache
from .results import Hit, Plan, SearchQuery, SearchReply, SearchResult, StoreInfo
from .retriever import Retriever
from .store import Store
from .summaries import build_tree
from .traversal import (
    Traversal,
    TraversalContext,
    default_labeler,
    default_leaf_selector,
    traverse_tree,
)
from .tree_client import TreeClient
from .trees import TreeStore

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
