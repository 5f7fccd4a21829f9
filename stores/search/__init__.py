"""From a query and a filter to ranked hits, on any backend.

SQL belongs in `backends`.
"""
