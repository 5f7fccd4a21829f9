"""The stock stages that work on any frame.

A stage that understands turns belongs in `conversation`.
"""
