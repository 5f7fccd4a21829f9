"""Packs and options as JSON, with names in snake_case or camelCase."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from frameweave.frames import InputError

from .requests import WebOptions, WebPack, WebQuestion

MAX_PACK_BYTES = 4 << 20


def read_pack(path: str | Path) -> WebPack:
    """Read a pack from a JSON file. Raises `InputError` if it is unreadable or not a valid pack."""
    from frameweave.stores.ingest.decoding import read_text

    try:
        data = json.loads(read_text(path, MAX_PACK_BYTES))
        return msgspec.convert(_to_snake_case(data, WebPack), WebPack, strict=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path} is not a valid pack: {error}") from None


def parse_options(text: str) -> WebOptions:
    """Parse options from JSON, as written in a pack file. Raises `InputError` if invalid."""
    try:
        return msgspec.convert(
            _to_snake_case(json.loads(text), WebOptions), WebOptions, strict=False
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"the options are not valid: {error}") from None


def _to_snake_case(data: Any, kind: type[Struct]) -> Any:
    """Rename fields to snake_case. Keys inside records and snapshots are left as written."""
    if not isinstance(data, dict):
        return data
    fields = {}
    for written, value in data.items():
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", written).lower()
        if name not in kind.__struct_fields__:
            raise InputError(f"{written!r} is none of {', '.join(kind.__struct_fields__)}")
        if name == "options":
            value = _to_snake_case(value, WebOptions)
        elif name == "questions" and isinstance(value, list):
            value = [_to_snake_case(question, WebQuestion) for question in value]
        if value is not None:
            fields[name] = value
    return fields
