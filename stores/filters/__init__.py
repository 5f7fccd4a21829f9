"""One filter algebra over text, facts, trees and metadata: in code, in a DSL and in JSON."""

from .algebra import AndFilter, Filter, NotFilter, OrFilter, and_filters, not_filter, or_filters
from .builders import (
    cites_doc,
    field_filter,
    graph_filter,
    leaf_scope,
    located_in,
    predicate_filter,
    spatial_filter,
    temporal_filter,
    text_filter,
    tree_filter,
    written_between,
)
from .conditions import (
    FieldFilter,
    GraphFilter,
    PredicateFilter,
    SpatialFilter,
    TemporalFilter,
    TextFilter,
    TreeFilter,
)

__all__ = [
    "AndFilter",
    "FieldFilter",
    "Filter",
    "GraphFilter",
    "NotFilter",
    "OrFilter",
    "PredicateFilter",
    "SpatialFilter",
    "TemporalFilter",
    "TextFilter",
    "TreeFilter",
    "and_filters",
    "cites_doc",
    "field_filter",
    "graph_filter",
    "leaf_scope",
    "located_in",
    "not_filter",
    "or_filters",
    "predicate_filter",
    "spatial_filter",
    "temporal_filter",
    "text_filter",
    "tree_filter",
    "written_between",
]
