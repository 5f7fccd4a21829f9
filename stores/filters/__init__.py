"""Filters, which select passages by text, facts, trees and metadata.

Build one with functions such as `field_filter`, or read one with `parse_filter` or
`filter_from_json`. A filter is only a value, which a store evaluates. Its class states the exact
rules.
"""

from .algebra import (
    AndFilter,
    Filter,
    NotFilter,
    OrFilter,
    and_filters,
    format_filter,
    not_filter,
    or_filters,
)
from .builders import (
    cites_doc,
    field_filter,
    graph_filter,
    heading_filter,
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
    HeadingFilter,
    PredicateFilter,
    SpatialFilter,
    TemporalFilter,
    TextFilter,
    TreeFilter,
)
from .errors import FilterErrorLayer, FilterParseError
from .reading import FILTER_SYNTAX, FilterLike, as_filter, filter_from_json, parse_filter
from .shapes import filter_to_json

__all__ = [
    "FILTER_SYNTAX",
    "AndFilter",
    "FieldFilter",
    "Filter",
    "FilterErrorLayer",
    "FilterLike",
    "FilterParseError",
    "GraphFilter",
    "HeadingFilter",
    "NotFilter",
    "OrFilter",
    "PredicateFilter",
    "SpatialFilter",
    "TemporalFilter",
    "TextFilter",
    "TreeFilter",
    "and_filters",
    "as_filter",
    "cites_doc",
    "field_filter",
    "filter_from_json",
    "filter_to_json",
    "format_filter",
    "graph_filter",
    "heading_filter",
    "leaf_scope",
    "located_in",
    "not_filter",
    "or_filters",
    "parse_filter",
    "predicate_filter",
    "spatial_filter",
    "temporal_filter",
    "text_filter",
    "tree_filter",
    "written_between",
]
