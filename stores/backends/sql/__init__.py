"""What the SQL backends share: the layout of their tables, and the queries that read them.

Anything specific to one database belongs in `sqlite` or `postgres`.
"""
