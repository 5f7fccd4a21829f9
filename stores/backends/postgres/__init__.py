"""The store and its memory on PostgreSQL, with pgvector.

Only this folder imports psycopg. SQL that also runs on SQLite belongs in `sql`.
"""
