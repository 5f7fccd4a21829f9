"""Documents as trees: TREE_QUERY, ranking by section, traversal and summaries.

Flat search over passages belongs in `search`.
"""
