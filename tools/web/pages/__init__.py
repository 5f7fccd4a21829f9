"""Reads one web page: which addresses are allowed, the download, and its main text.

Choosing which pages to read belongs in `scoping`.
"""
