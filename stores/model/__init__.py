"""The values that stores take and return, and pure helpers: terms, BM25 and an LRU cache.

Nothing here touches a database or imports another folder of `stores`.
"""
