"""What providers, pages and scoping share: errors, URLs, query text and HTTP bodies.

Nothing here opens a connection.
"""
