"""An import path that existing backends use. New ones import from `stores.backend`."""

from .backends.where import *  # noqa: F403
