"""What a database must do for a store, and the SQLite and PostgreSQL code that does it.

Planning, fusion and tree ranking are shared, and live above this folder.
"""
