"""The classes that users hold: `Flow`, `Stage`, `Output`, `Duplex` and `Connection`.

They check arguments and own lifetimes; the engine and the dispatcher do the work.
"""
