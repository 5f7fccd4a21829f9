"""Finds the files to index, and gives each its document id.

Also resolves links between files. Nothing here parses a document or touches a store.
"""
