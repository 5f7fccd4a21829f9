"""What embedders, chat models and search providers share of HTTP: keys, redaction and errors.

It is in `stores` because embedders are its lowest user. It imports nothing else from `stores`.
"""
