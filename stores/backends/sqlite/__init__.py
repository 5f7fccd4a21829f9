"""The embedded backend: one SQLite file, with FTS5 for text and an R*Tree for places.

SQL that also runs on PostgreSQL belongs in `sql`.
"""
