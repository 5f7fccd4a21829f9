"""Durable records, and caches of retrieved context.

Their tables belong in `backends`.
"""
