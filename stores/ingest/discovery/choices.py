"""The user's choice of files and fields, which stays with the path that it was made for."""

from collections.abc import Collection, Mapping
from functools import reduce

from msgspec import Struct
from msgspec.structs import asdict, replace

from .paths import path_prefixes

# These add up, so that giving one more never brings back what was kept out.
_EXCLUSIONS = ("exclude", "exclude_fields")


class Choices(Struct, frozen=True, omit_defaults=True):
    """The options of `index_paths` that decide what is stored. An empty one was not given."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    search_fields: tuple[str, ...] = ()
    exclude_fields: tuple[str, ...] = ()
    code: bool = False
    encoding: str | None = None
    language: str | None = None

    def updated(self, later: "Choices") -> "Choices":
        """These choices with `later`'s exclusions added, and its other options in their place."""
        given = {name: value for name, value in asdict(later).items() if value}
        for name in given.keys() & _EXCLUSIONS:
            earlier = (each for each in getattr(self, name) if each not in given[name])
            given[name] = (*earlier, *given[name])
        return replace(self, **given)

    def without_replaced(self, later: "Choices") -> "Choices":
        """These choices without the options that `later` would replace."""
        given = {name for name, value in asdict(later).items() if value}.difference(_EXCLUSIONS)
        return Choices(**{name: value for name, value in asdict(self).items() if name not in given})


class ChoicesByPath:
    """The choices made for each path. They hold for all that is under it, however it is reached."""

    def __init__(self, by_path: Mapping[str, Choices]) -> None:
        self.by_path = {path: made for path, made in by_path.items() if made != Choices()}

    def above(self, path: str) -> list[tuple[str, Choices]]:
        """The choices made for the folders above `path`, outermost first, and for itself."""
        prefixes = path_prefixes(path) if self.by_path else ()
        return [(root, self.by_path[root]) for root in prefixes if root in self.by_path]

    def at(self, path: str) -> Choices:
        """The choices that hold for `path`."""
        return reduce(Choices.updated, (made for _, made in self.above(path)), Choices())

    def updated(self, paths: Collection[str], given: Choices, *, reset: bool) -> "ChoicesByPath":
        """The choices once `given` is made for `paths`. `reset` first drops those made for them."""
        by_path = dict(self.by_path)
        for root in self._under(paths):
            by_path[root] = Choices() if reset else by_path[root].without_replaced(given)
        for path in paths:
            by_path[path] = by_path.get(path, Choices()).updated(given)
        return ChoicesByPath(by_path)

    def moved(self, folders: Mapping[str, str]) -> "ChoicesByPath":
        """The choices once each of these folders has moved to its new place."""
        by_path = dict(self.by_path)
        for old, new in folders.items():
            for root in self._under([old]):
                path, made = new + root.removeprefix(old), by_path.pop(root, Choices())
                by_path[path] = made.updated(by_path.get(path, Choices()))
        return ChoicesByPath(by_path)

    def beyond(self, given: Choices, paths: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The values of each option that bear on `paths` and are not in `given`."""
        roots = {root for path in paths for root, _ in self.above(path)}.union(self._under(paths))
        found: dict[str, dict[str, None]] = {}
        for root in sorted(roots):
            for name, value in asdict(self.by_path[root]).items():
                if value and value != (stated := getattr(given, name)):
                    values = _values(value)
                    if extra := [each for each in values if each not in _values(stated)]:
                        found.setdefault(name, {}).update(dict.fromkeys(extra))
                    elif not values:
                        found[name] = {}
        return {name: tuple(values) for name, values in found.items()}

    def _under(self, paths: Collection[str]) -> list[str]:
        named = set(paths)
        return [root for root in self.by_path if not named.isdisjoint(path_prefixes(root))]


def _values(option: tuple[str, ...] | str | bool | None) -> tuple[str, ...]:
    """An option's values as a command line has them. A flag has none."""
    return option if isinstance(option, tuple) else (option,) if isinstance(option, str) else ()
