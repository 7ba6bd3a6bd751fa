"""The config of a trial that is about to start, while the driver adds to it."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

from covey import _serialization
from covey.tune import _nested, _skeleton
from covey.tune._nested import Absent, Path
from covey.tune._skeleton import Drawn, Overrides, Point
from covey.tune._space import Space, as_scalar, label_of
from covey.tune.search.sample import Domain


class Draft:
    def __init__(self, space: Space, point: Point, overrides: Overrides) -> None:
        self._space = space
        self._overrides = overrides
        self.point = point

    def config(self) -> dict[str, Any]:
        return _skeleton.config_of(self._space.skeleton, self.point, self._overrides)

    def payload(self) -> bytes:
        return _serialization.dumps(self._overrides) if self._overrides else b""

    def assign(self, path: Path, value: Any) -> None:
        """The point shows the value too, so that `covey results` does."""
        for stale in [other for other in self._overrides if other[: len(path)] == path]:
            del self._overrides[stale]
        is_covered = any(path[:length] in self._overrides for length in range(len(path)))
        encoded = self._space.encode(path, value)
        if encoded is None or is_covered:
            self._overrides[path] = value
        name = self._space.name_at(path)
        if value is Absent:
            self.point.pop(name, None)
        else:
            shown = as_scalar(value) if encoded is None else encoded
            self.point[name] = label_of(value) if shown is None else shown

    def follow_point(self, path: Path) -> None:
        """Lets the head's value count, unless that only shows what was put there."""
        shown = self.point.get(self._space.name_at(path))
        if path in self._overrides and shown != label_of(self._overrides[path]):
            del self._overrides[path]

    def draw(self, path: Path, domain: Domain) -> None:
        self.assign(path, _drawn(domain, _View(self.config())))

    def draw_the_rest(self) -> None:
        """Each value that is `Drawn` may depend on others, in any order."""
        while waiting := [(p, v) for p, v in _nested.leaves(self.config()) if isinstance(v, Drawn)]:
            stuck = []
            for path, marker in waiting:
                try:
                    self.draw(path, marker.domain)
                except _NotYet:
                    stuck.append(_nested.joined(path))
            if len(stuck) == len(waiting):
                raise ValueError(
                    f"sample_from cannot work out {', '.join(map(repr, stuck))}: the functions need"
                    " each other's values, or their own"
                )


def _drawn(value: Any, config: _View) -> Any:
    """A function may return more domains, or a part of the config."""
    if isinstance(value, Domain):
        return _drawn(value.sample(config), config)
    if isinstance(value, Drawn):
        raise _NotYet
    if isinstance(value, _View | _ListView):
        value = value.copy()
    return _nested.mapped(value, lambda key, child: _drawn(child, config))


class _NotYet(BaseException):
    """A function needs a value that is still to be drawn. It must pass `except Exception`."""


def _guarded(value: Any) -> Any:
    if isinstance(value, Drawn):
        raise _NotYet
    if type(value) is dict:
        return _View(value)
    if type(value) in (list, tuple) and any(isinstance(v, Drawn) for _, v in _nested.leaves(value)):
        return _ListView(value)
    return value


class _View(dict[Any, Any]):
    """What sample_from's function gets: `config["a"]`, `config.a` and `spec.config.a` all work."""

    def __getitem__(self, key: Any) -> Any:
        return self if key == "config" and key not in self else _guarded(super().__getitem__(key))

    def __getattr__(self, name: str) -> Any:
        if name != "config" and name not in self:
            raise AttributeError(f"the config has no key {name!r}")
        return self[name]

    def get(self, key: Any, default: Any = None) -> Any:
        return _guarded(super().get(key, default))


class _ListView(list[Any]):
    def __getitem__(self, index: Any) -> Any:
        return _guarded(super().__getitem__(index))

    def __iter__(self) -> Iterator[Any]:
        return map(_guarded, super().__iter__())


@contextlib.contextmanager
def seeded(key: str) -> Iterator[None]:
    """Within the block, the global generators of `random` and NumPy depend on `key` alone."""
    numpy_random = sys.modules.get("numpy.random")
    states = random.getstate(), numpy_random and numpy_random.get_state()
    random.seed(key)
    if numpy_random:
        numpy_random.seed(random.getrandbits(32))
    try:
        yield
    finally:
        random.setstate(states[0])
        if numpy_random:
            numpy_random.set_state(states[1])
