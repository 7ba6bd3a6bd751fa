"""What a replica is made from."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable, Iterable
from typing import Any

from covey import _calls, _serialization
from covey.serve.exceptions import BadOptionError


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """A class or a function, and its arguments, with handles in place of bound deployments.

    Each replica has its own copy of the arrays in it, which it may change, as in Ray.
    """

    target: type | Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    log_level: int | str | None

    def fields(self) -> tuple[Any, ...]:
        return self.target, self.args, self.kwargs, self.log_level

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _load, _serialization.pickle_value(self.fields(), self)
        except TypeError as error:
            # The outer pickler would explain a plain TypeError all over again.
            raise BadOptionError(str(error)) from None

    def describe(self, value: object) -> tuple[str, Iterable[_serialization.Step]]:
        named = [*enumerate(self.args), *self.kwargs.items()]
        arguments = [(f"argument {name!r}", argument) for name, argument in named]
        return f"the deployment {_calls.name_of(self.target)}", [("", self.target), *arguments]


def _load(chunks: list[bytes], buffers: list[memoryview]) -> Blueprint:
    return Blueprint(*pickle.loads(b"".join(chunks), buffers=map(bytearray, buffers)))
