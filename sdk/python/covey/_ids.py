"""Ids, for the few places where Ray's API gives more than their hexadecimal text."""

from __future__ import annotations

import os
from typing import Self


class _Id:
    _SIZE = 16

    def __init__(self, binary: bytes) -> None:
        if len(binary) != self._SIZE:
            raise ValueError(f"a {type(self).__name__} has {self._SIZE} bytes, not {len(binary)}")
        self._binary = binary

    @classmethod
    def from_hex(cls, text: str) -> Self:
        return cls(bytes.fromhex(text))

    @classmethod
    def from_random(cls) -> Self:
        return cls(os.urandom(cls._SIZE))

    @classmethod
    def nil(cls) -> Self:
        return cls(bytes(cls._SIZE))

    def is_nil(self) -> bool:
        return not any(self._binary)

    def binary(self) -> bytes:
        return self._binary

    def hex(self) -> str:
        return self._binary.hex()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and other._binary == self._binary

    def __hash__(self) -> int:
        return hash(self._binary)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.hex()})"


class ActorID(_Id):
    pass


class TaskID(_Id):
    pass


class PlacementGroupID(_Id):
    pass


class JobID(_Id):
    _SIZE = 8


class NodeID(_Id):
    _SIZE = 8
