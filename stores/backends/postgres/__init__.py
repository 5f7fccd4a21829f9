"""The store and its memory on PostgreSQL, with pgvector."""
