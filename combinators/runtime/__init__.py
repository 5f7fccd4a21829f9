"""What flows and duplexes both run on: tasks, callbacks and the dispatcher.

Nothing here knows of a graph, a `Flow` or a `Duplex`.
"""
