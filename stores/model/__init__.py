"""The values that stores take and give: documents, results, terms and vectors.

Nothing here does I/O.
"""
