"""Keeps the user's choices in the index, so that a later run cannot undo them by omission."""

import os
from collections.abc import Mapping, Sequence

import msgspec

from ...core.store import Store
from ..discovery.choices import Choices, ChoicesByPath
from ..discovery.paths import as_text, real_path

_TENANT = "frameweave.index"
_KEY = "choices"


class RunChoices:
    """What one run was given for its paths, on top of what the index remembers."""

    def __init__(
        self, paths: Sequence[str | os.PathLike[str]], given: Choices, *, reset: bool = False
    ) -> None:
        self.paths = [as_text(real_path(path)) for path in paths]
        self.given = given
        self.moved: Mapping[str, str] = {}
        """The new place of each indexed folder that has moved. Its choices go with it."""
        self._reset = reset

    def on_top_of(self, stored: Mapping[str, Choices]) -> ChoicesByPath:
        """The choices that hold in this run, in an index that remembers `stored`."""
        earlier = ChoicesByPath(stored).moved(self.moved)
        return earlier.updated(self.paths, self.given, reset=self._reset)

    async def load(self, store: Store) -> ChoicesByPath:
        """The choices that hold in this run."""
        return self.on_top_of((await _read(store))[0])

    async def save(self, store: Store) -> None:
        """Remember them, and keep what other processes have saved meanwhile."""
        memory = store.memory.for_tenant(_TENANT)
        while True:
            stored, version = await _read(store)
            if (new := self.on_top_of(stored).by_path) == stored:
                return
            if await memory.compare_and_set(_KEY, new, version=version, text=""):
                return


async def _read(store: Store) -> tuple[dict[str, Choices], str | None]:
    if (record := await store.memory.for_tenant(_TENANT).get(_KEY)) is None:
        return {}, None
    return msgspec.convert(record.value, dict[str, Choices]), record.version
