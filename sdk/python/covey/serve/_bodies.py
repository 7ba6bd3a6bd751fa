"""Makes the body of an HTTP response from what a handler returned."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import enum
import json
import os
import sys
from collections.abc import Iterator, Sequence, Set
from typing import Any

Headers = Sequence[tuple[bytes, bytes]]

TEXT: Headers = ((b"content-type", b"text/plain; charset=utf-8"),)
_BYTES: Headers = ((b"content-type", b"text/plain"),)
_JSON: Headers = ((b"content-type", b"application/json"),)
_JSON_LINES: Headers = ((b"content-type", b"application/x-ndjson"),)

_to_json = json.JSONEncoder(separators=(",", ":")).encode


def encode(value: object) -> tuple[Headers, bytes]:
    """Text and bytes go as they are, None as nothing, and all else as JSON."""
    if isinstance(value, str):
        return TEXT, value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return _BYTES, bytes(value)
    if value is None:
        return _BYTES, b""
    try:
        text = _to_json(value)
    except TypeError:
        text = _to_json(_plain(value))
    return _JSON, text.encode()


def encode_item(item: object) -> tuple[Headers, bytes]:
    """For one of a stream, where JSON needs a line to itself to be told from the next."""
    headers, body = encode(item)
    return (_JSON_LINES, body + b"\n") if headers is _JSON else (headers, body)


def _plain(value: Any) -> Any:
    """The same in JSON's own types, by the conventions of FastAPI."""
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set | collections.deque | Iterator):
        return [_plain(item) for item in value]
    if _is_a(value, "numpy", "ndarray") and value.dtype.kind in "biuf":
        return value.tolist()
    return _plain(_simpler(value))


def _simpler(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return value.decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, Exception | os.PathLike) or _is_a(value, "uuid", "UUID"):
        return str(value)
    if _is_a(value, "decimal", "Decimal"):
        return int(value) if value.is_finite() and value.as_tuple().exponent >= 0 else float(value)
    if _is_a(value, "pydantic", "BaseModel") or _is_a(value, "pydantic.v1", "BaseModel"):
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json", by_alias=True)
        fields = value.dict(by_alias=True)
        return fields.get("__root__", fields)
    if _is_a(value, "pandas", "DataFrame"):
        return value.to_dict(orient="records")
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(value, "keys"):
            return dict(value)
        # NumPy's scalars, and the arrays of most libraries. A long double gives itself back.
        if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
            return listed
        if hasattr(value, "__dict__") and not callable(value):
            return vars(value)
    raise TypeError(
        f"cannot send a {type(value).__name__} as JSON; return text, bytes, plain data or a"
        " Starlette Response"
    )


def _is_a(value: object, module: str, name: str) -> bool:
    """It imports nothing: a module that is not loaded has no instances."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
