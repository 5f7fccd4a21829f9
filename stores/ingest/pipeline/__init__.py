"""Turns discovered files into documents, and writes them to a store in batches.

The entry point is `indexing.index_paths`.
"""
