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
    """The pack in a JSON file. Any fault, such as a misspelt name, is an `InputError`."""
    from frameweave.stores.ingest.decoding import read_text

    try:
        data = json.loads(read_text(path, MAX_PACK_BYTES))
        return msgspec.convert(_renamed(data, WebPack), WebPack, strict=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path} is not a valid pack: {error}") from None


def parse_options(text: str) -> WebOptions:
    """Options as a pack file writes them."""
    try:
        return msgspec.convert(_renamed(json.loads(text), WebOptions), WebOptions, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the options are not valid: {error}") from None


def _renamed(data: Any, kind: type[Struct]) -> Any:
    """With our names for the fields. The keys of records and snapshots are the user's own."""
    if not isinstance(data, dict):
        return data
    fields = {}
    for written, value in data.items():
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", written).lower()
        if name not in kind.__struct_fields__:
            raise InputError(f"{written!r} is none of {', '.join(kind.__struct_fields__)}")
        if name == "options":
            value = _renamed(value, WebOptions)
        elif name == "questions" and isinstance(value, list):
            value = [_renamed(question, WebQuestion) for question in value]
        if value is not None:
            fields[name] = value
    return fields
