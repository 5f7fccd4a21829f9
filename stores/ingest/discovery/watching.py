"""Waits for changes to the files that would be indexed."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from frameweave.frames.errors import needs_extra

from ..formats import format_of
from .globs import Globs
from .walk import reason_against

with needs_extra("watch"):
    from watchfiles import Change, awatch

_WAKE_MS = 200


async def changes(
    paths: Sequence[str], load_globs: Callable[[], Awaitable[Globs]]
) -> AsyncGenerator[None, None]:
    """Yield as soon as the watch has begun, and then after each burst of changes.

    A change that is made while the caller is busy is not lost: it causes the next yield.
    `load_globs` is called again after each, as an indexing run may change what the index remembers.
    """
    folders, files = _resolved(paths)
    globs = await load_globs()

    def matters(change: Change, name: str) -> bool:
        path = Path(name)
        return path in files or any(_matters(root, path, change, globs) for root in folders)

    # Editors save by replacing a file, which would end a watch on the file itself.
    watched = {*folders, *(file.parent for file in files)}
    bursts = awatch(
        *watched,
        watch_filter=matters,
        recursive=bool(folders),
        ignore_permission_denied=True,
        rust_timeout=_WAKE_MS,
        yield_on_timeout=True,
    )
    async with aclosing(bursts):
        await anext(bursts)
        yield
        globs = await load_globs()
        async for burst in bursts:
            if burst:
                yield
                globs = await load_globs()


def _resolved(paths: Sequence[str]) -> tuple[set[Path], set[Path]]:
    real = {Path(path).resolve() for path in paths}
    folders = set(filter(Path.is_dir, real))
    return folders, real - folders


def _matters(root: Path, path: Path, change: Change, globs: Globs) -> bool:
    """The index itself may be in the folder, and its writes must not start another run."""
    if not path.is_relative_to(root):
        return False
    above = (folder for folder in path.parents if folder.is_relative_to(root) and folder != root)
    if any(reason_against(folder, True, globs) for folder in above):
        return False
    if path.name == ".gitignore":
        return True
    # What was deleted may have been a folder.
    if change == Change.deleted or os.path.isdir(path):
        return True
    return format_of(path.name, code=globs.asks_for_code(path)) is not None
