"""The conformance suite for store backends, with one module for each feature.

A check is a function named `check_*`. It reaches the backend only through `open_store`.
"""

import os
from collections.abc import Awaitable, Callable
from functools import partial

from frameweave.stores import open_store

from . import documents, filters, search, trees, vectors
from .common import Opener

__all__ = ["STORE_CHECKS", "check_store"]

STORE_CHECKS: dict[str, Callable[[Opener], Awaitable[None]]] = {
    name.removeprefix("check_"): check
    for module in (documents, search, filters, vectors, trees)
    for name, check in vars(module).items()
    if name.startswith("check_")
}
"""The checks by name, so that a test can be made of each."""


async def check_store(address: str | os.PathLike[str], name: str) -> None:
    """Run one of `STORE_CHECKS`, and raise `AssertionError` if the backend breaks a rule.

    Each check needs a new, empty store at `address`, and leaves documents there. It may open the
    store several times at once, so `":memory:"` will not do.

    Raises:
        KeyError: `name` is not in `STORE_CHECKS`.
    """
    async with open_store(address) as store:
        if (await store.info()).documents:
            raise AssertionError("a check needs an empty store")
    await STORE_CHECKS[name](partial(open_store, address))
