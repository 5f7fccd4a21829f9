"""HTTP helpers for embedders, chat models and web tools: keys, errors and bounded reads.

It is in `stores` because embedders are its lowest user. It imports nothing else from `stores`.
"""
