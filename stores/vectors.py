"""An import path that existing backends use. New ones import from `stores.backend`."""

from .model.vectors import *  # noqa: F403
