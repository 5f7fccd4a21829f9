"""The classes that users hold: `Store`, `open_store` and `Retriever`.

They check arguments and join the folders below into one interface.
"""
