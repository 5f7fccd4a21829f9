"""Builds a graph from the specs of its nodes, and runs it.

Nothing here knows of `Flow` or of any particular stage.
"""
