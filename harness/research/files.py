"""Reading the JSON files that people write by hand: requests, targets and knowledge."""

import json
import os
from collections import Counter
from typing import Any

from frameweave.frames import InputError
from frameweave.stores.ingest.decoding import read_text


def read_json(path: str | os.PathLike[str], limit: int = 1 << 20) -> Any:
    """Return the file's JSON value. Repeated keys are refused.

    Raises `InputError`, naming the file, if it is unreadable, invalid or over `limit` bytes.
    """
    try:
        return json.loads(read_text(os.fspath(path), limit), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        reason = f"it is not JSON: {error.msg} (line {error.lineno}, column {error.colno})"
    except RecursionError:
        reason = "it is nested too deeply"
    except ValueError as error:
        reason = str(error)
    except OSError as error:
        reason = error.strerror or str(error)
    raise InputError(f"cannot read {path}: {reason}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"{name!r} is given twice")
    return fields
