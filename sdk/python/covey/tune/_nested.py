"""Configs and results: dicts, lists and tuples within each other."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

# The keys and indexes that lead to a value.
Path = tuple[Any, ...]

# A longer list of plain values is data, which would be slow to walk through for each trial.
_LONGEST_SETTING = 1000
_PLAIN_TYPES = {bool, int, float, str, bytes, type(None)}


def children(holder: Any) -> Iterable[tuple[Any, Any]] | None:
    """None for anything that is not looked into."""
    if isinstance(holder, dict):
        return holder.items()
    if type(holder) in (list, tuple):
        is_data = len(holder) > _LONGEST_SETTING and set(map(type, holder)) <= _PLAIN_TYPES
        return None if is_data else enumerate(holder)
    return enumerate(holder) if isinstance(holder, tuple) and hasattr(holder, "_make") else None


def mapped(holder: Any, change: Callable[[Any, Any], Any]) -> Any:
    """A copy with `change(key, child)` for each child. Anything else is returned as it is."""
    items = children(holder)
    if items is None:
        return holder
    if type(holder) is dict:
        return {key: change(key, child) for key, child in items}
    if isinstance(holder, dict):
        twin = copy.copy(holder)
        for key, child in items:
            if (changed := change(key, child)) is not child:
                twin[key] = changed
        return twin
    return getattr(holder, "_make", type(holder))(change(key, child) for key, child in items)


def copied(holder: Any) -> Any:
    """With new containers, and the same leaves."""
    return mapped(holder, lambda key, child: copied(child))


def leaves(holder: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    items = children(holder)
    if items is None:
        yield path, holder
    for key, child in items or ():
        yield from leaves(child, (*path, key))


def entries(holder: Mapping[Any, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """As `leaves`, but it looks only into dicts that are not empty."""
    for key, child in holder.items():
        if isinstance(child, dict) and child:
            yield from entries(child, (*path, key))
        else:
            yield (*path, key), child


def joined(path: Path) -> str:
    return "/".join(map(str, path))


def flattened(holder: Mapping[Any, Any]) -> dict[str, Any]:
    return {joined(path): value for path, value in entries(holder)}


class Absent:
    """In place of a value: there is no such key."""


def replaced(holder: Any, path: Path, value: Any) -> Any:
    """With `value` at `path`. Dicts on the way are made, or are changed in place."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if not isinstance(holder, dict):
        if children(holder) is not None and key in range(len(holder)):
            return mapped(holder, lambda at, old: replaced(old, rest, value) if at == key else old)
        holder = {}
    holder[key] = replaced(holder.get(key), rest, value)
    if holder[key] is Absent:
        del holder[key]
    return holder


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """What must be `replaced` in `old` to make it `new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, Absent), new.get(key, Absent), (*path, key))
    elif not is_same(old, new):
        yield path, new


def is_same(first: Any, second: Any) -> bool:
    try:
        return first is second or type(first) is type(second) and bool(first == second)
    except Exception:  # Arrays have no truth value.
        return False
