"""From a param_space to the head's parameters, which are flat and have only scalars for values."""

from __future__ import annotations

import itertools
import math
import re
import reprlib
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

from covey.tune import _nested
from covey.tune._nested import Absent, Path
from covey.tune._skeleton import Drawn, Point, Scalar, Slot, filled
from covey.tune.search import sample
from covey.tune.search.sample import Categorical, Domain, Float, Integer

Message = dict[str, Any]

_LONGEST_TEXT = 1000
_LONGEST_LABEL = 60

# The head takes 100 bytes, and a name may need a number after it.
_LONGEST_NAME = 90

# The head's ranges have bounds, and a draw this many deviations out never happens.
_NORMAL_REACH = 8


class _Place(NamedTuple):
    path: Path

    # Within a choice: the parameter that makes it, and the label of that alternative.
    parent: Message | None = None
    label: str = ""

    def __str__(self) -> str:
        return "param_space" + "".join(f"[{key!r}]" for key in self.path)


class _Mismatch(Exception):
    """A given value has no place in the space."""


class Space:
    """Raises ValueError, with the user's key, for a domain that has no values."""

    def __init__(
        self, param_space: Any, mutated: Iterable[Path] = (), driver_draws_all: bool = False
    ) -> None:
        self.has_draws = False
        self._mutated = set(mutated)
        self._driver_draws_all = driver_draws_all
        self._taken: set[Scalar] = set()
        self._parameters: dict[str, Message] = {}
        self._roots: dict[str, Path] = {}
        # Of the parameters that are in every point, and of other values that are shown as such.
        self._slots: dict[Path, Slot] = {}
        self._shown: dict[Path, str] = {}
        self.skeleton = self._mark(param_space, _Place(()))
        self.grid_size = self._grid_size(self.skeleton)

    def parameters(self) -> list[Message]:
        """Ray changes the first grid in alphabetical order fastest, and the head the last."""

        def order(name: str) -> list[tuple[bool, Any]]:
            keys = self._roots[name]
            return [(False, key) if isinstance(key, int) else (True, str(key)) for key in keys]

        grids = [name for name, root in self._roots.items() if self._is_grid(root)]
        others = [name for name, root in self._roots.items() if not self._is_grid(root)]
        return [self._parameters[name] for name in sorted(grids, key=order, reverse=True) + others]

    def name_at(self, path: Path) -> str:
        """The parameter that is, or that shows, the value at `path`."""
        if path in self._slots:
            return self._slots[path].name
        if path not in self._shown:
            self._shown[path] = self._new_name(path)
        return self._shown[path]

    def encode(self, path: Path, value: Any) -> Scalar | None:
        """The value of the parameter at `path` that gives `value`, if there are both."""
        if path not in self._slots:
            return None
        labelled = self._slots[path].labelled
        if (scalar := as_scalar(value)) is not None and scalar not in labelled:
            return scalar
        matches = (k for k, held in labelled.items() if _nested.is_same(filled(held, {}), value))
        return next(matches, None)

    def mutation(self, path: Path, source: Any) -> Message:
        """The Parameter that tells population based training how to change the value at `path`."""
        subject = "hyperparam_mutations" + "".join(f"[{key!r}]" for key in path)
        if path not in self._slots:
            raise ValueError(f"{subject} lies within a choice, which can only be changed whole")
        slot = self._slots[path]
        if _is_range(source):
            return {"name": slot.name, "range": _range(source, subject)}
        if not isinstance(source, Categorical):
            return {"name": slot.name}
        if not source.categories:
            raise ValueError(f"{subject} has no values")
        for value in source.categories:
            if self.encode(path, value) is None:
                slot.labelled[_unique(label_of(value), slot.labelled)] = value
        return {"name": slot.name, "values": [self.encode(path, v) for v in source.categories]}

    def points(self, configs: Iterable[Mapping[Any, Any]]) -> list[Point]:
        """For points_to_evaluate. A config that leaves out a grid stands for all of its values."""
        points = []
        for index, config in enumerate(configs):
            if not isinstance(config, dict):
                raise TypeError(f"points_to_evaluate[{index}] must be a dict, not {config!r:.80}")
            try:
                points += self._points(self.skeleton, config, ())
            except _Mismatch as mismatch:
                raise ValueError(f"points_to_evaluate[{index}] {mismatch}") from None
        return points

    def _mark(self, value: Any, place: _Place) -> Any:
        if isinstance(value, dict) and len(value) == 1 and "grid_search" in value:
            value = _grid(value["grid_search"], place)
        is_choice = isinstance(value, Categorical) and type(value).sample is Domain.sample
        is_mutated = place.parent is None and place.path in self._mutated
        if is_mutated and not is_choice and not _is_range(value):
            return self._mark_choice(Categorical([value]), place)
        if not isinstance(value, Domain):
            return _nested.mapped(
                value, lambda key, child: self._mark(child, place._replace(path=(*place.path, key)))
            )
        if is_choice and (value.is_grid() or not self._driver_draws_all):
            return self._mark_choice(value, place)  # type: ignore[arg-type]
        if _is_range(value) and not self._driver_draws_all:
            return self._declare(place, {"range": _range(value, str(place))})
        self.has_draws = True
        return Drawn(value)

    def _mark_choice(self, domain: Categorical, place: _Place) -> Slot:
        if not domain.categories:
            raise ValueError(f"{place} has no values to choose from")
        if domain.is_grid() and place.parent and not place.parent["grid"]:
            raise ValueError(
                f"{place} is a grid_search within a choice, so the number of trials would be left"
                " to chance; make both of them grids, or both choices"
            )
        values: list[Scalar] = []
        slot = self._declare(place, {"values": values, "grid": domain.is_grid()})
        scalars = [as_scalar(value) for value in domain.categories]
        taken, seen = set(scalars), set()
        for index, (value, scalar) in enumerate(zip(domain.categories, scalars, strict=True)):
            # To the head, 1 and 1.0 are one value, and True is another.
            key = scalar, isinstance(scalar, bool)
            if scalar is None or key in seen:
                scalar = _unique(label_of(value), taken, index + 1)
                taken.add(scalar)
                within = _Place(place.path, self._parameters[slot.name], scalar)
                # The head cannot mutate a label, so the driver puts the repeated value back.
                is_drawn = key[0] is not None and place.path in self._mutated
                held = _constant(value) if is_drawn else value
                slot.labelled[scalar] = self._mark(held, within)
            seen.add(key)
            values.append(scalar)
        return slot

    def _declare(self, place: _Place, fields: Message) -> Slot:
        slot = Slot(self._new_name(place.path))
        self._parameters[slot.name] = {"name": slot.name, "grid": False} | fields
        if place.parent is None:
            self._slots[place.path] = slot
            self._roots[slot.name] = place.path
        else:
            parent = place.parent["name"]
            self._parameters[slot.name]["when"] = [{"parameter": parent, "values": [place.label]}]
            self._roots[slot.name] = self._roots[parent]
        return slot

    def _new_name(self, path: Path) -> str:
        text = printable(_nested.joined(path)).encode()[-_LONGEST_NAME:].decode(errors="ignore")
        name = _unique(text or "config", self._taken)
        self._taken.add(name)
        return name

    def _is_grid(self, path: Path) -> bool:
        return bool(self._parameters[self._slots[path].name]["grid"])

    def _grid_size(self, skeleton: Any) -> int:
        slots = (leaf for _, leaf in _nested.leaves(skeleton) if isinstance(leaf, Slot))
        return math.prod(
            len(self._parameters[slot.name]["values"])
            + sum(self._grid_size(held) - 1 for held in slot.labelled.values())
            for slot in slots
            if self._parameters[slot.name]["grid"]
        )

    def _points(self, skeleton: Any, given: Any, path: Path) -> list[Point]:
        if isinstance(skeleton, Slot):
            return self._points_of_slot(skeleton, given, path)
        items = _nested.children(skeleton)
        parts = {} if given is Absent else _parts(given, skeleton)
        if items is None or parts is None:
            if given is Absent or _nested.is_same(skeleton, given):
                return [{}]
            raise _Mismatch(f"sets {_nested.joined(path)!r}, which is no parameter of the search")
        each = [self._points(held, parts.pop(key, Absent), (*path, key)) for key, held in items]
        if parts:
            name = _nested.joined((*path, next(iter(parts))))
            raise _Mismatch(f"sets {name!r}, which is not in param_space")
        return [
            {name: value for part in combination for name, value in part.items()}
            for combination in itertools.product(*each)
        ]

    def _points_of_slot(self, slot: Slot, given: Any, path: Path) -> list[Point]:
        parameter = self._parameters[slot.name]

        def having(value: Scalar) -> list[Point]:
            within = self._points(slot.labelled.get(value), given, path)
            return [{slot.name: value} | point for point in within]

        if given is Absent:
            values = parameter["values"] if parameter["grid"] else []
            return [point for value in values for point in having(value)] or [{}]
        scalar = as_scalar(given)
        if scalar is None or scalar not in parameter.get("values", ()):
            for label in slot.labelled:
                try:
                    return having(str(label))
                except _Mismatch:
                    continue
        if scalar is None:
            name = _nested.joined(path)
            raise _Mismatch(f"sets {name!r} to {label_of(given)}, which is none of its choices")
        return [{slot.name: scalar}]


def _parts(given: Any, skeleton: Any) -> dict[Any, Any] | None:
    """The children of `given`, if it has the skeleton's shape. "a/b" may stand for a nested key."""
    items = _nested.children(given)
    if items is None or _nested.children(skeleton) is None:
        return None
    if not isinstance(skeleton, dict):
        return dict(items) if not isinstance(given, dict) and len(given) == len(skeleton) else None
    parts: dict[Any, Any] = {}
    for key, value in items:
        is_flat = isinstance(key, str) and key not in skeleton
        _nested.replaced(parts, tuple(key.split("/", 1)) if is_flat else (key,), value)
    return parts


def _grid(values: Any, place: _Place) -> Categorical:
    if isinstance(values, str | dict) or not isinstance(values, Iterable):
        raise ValueError(f"{place}: grid_search takes a list of values, not {values!r:.80}")
    return Categorical(values).grid()


def _constant(value: Any) -> Domain:
    return sample.Function(lambda: value)


def _is_range(value: object) -> bool:
    return isinstance(value, Float | Integer) and type(value).sample is Domain.sample


def _range(domain: Any, subject: str) -> Message:
    sampler, steps = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        sampler, steps = sampler.sampler, sampler
    low, high = domain.lower, domain.upper
    message: Message = {"log": isinstance(sampler, sample.LogUniform)}
    if isinstance(sampler, sample.Normal):
        message["normal"] = {"mean": float(sampler.mean), "deviation": float(sampler.sd)}
        reach = _NORMAL_REACH * sampler.sd + (steps.q if steps else 0)
        low, high = max(low, sampler.mean - reach), min(high, sampler.mean + reach)
    if not all(hasattr(bound, "__float__") and math.isfinite(bound) for bound in (low, high)):
        raise ValueError(f"{subject} needs finite numbers for its bounds, not {low!r} and {high!r}")
    if isinstance(domain, Integer):
        message["integer"] = True
        low, high = domain._ends()
    elif steps:
        low, high = (steps.multiple(round(bound / steps.q)) for bound in (low, high))
    if low > high:
        advice = "swap the bounds" if domain.lower > domain.upper else "raise the upper bound"
        raise ValueError(f"{subject} has no values in {domain.domain_str}; {advice}")
    return message | {"min": float(low), "max": float(high), "step": steps and float(steps.q)}


def as_scalar(value: Any) -> Scalar | None:
    """None unless the head can hold it. NumPy's numbers and strings become Python's."""
    kind = type(value)
    if kind.__module__ == "numpy" and kind.__name__.startswith(("bool", "int", "float", "str")):
        value = value.item()
        kind = type(value)
    fits = (
        kind is bool
        or (kind is int and -(2**63) <= value < 2**63)
        or (kind is float and math.isfinite(value))
        or (kind is str and len(value) <= _LONGEST_TEXT and value.isprintable())
    )
    return value if fits else None


def label_of(value: Any) -> str:
    """Short, and the same in the next run of the program."""
    name = getattr(value, "__name__", None)
    text = name if isinstance(name, str) else _BRIEF.repr(value)
    text = " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", text).split())
    return printable(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "...")


_BRIEF = reprlib.Repr()
_BRIEF.maxother = _BRIEF.maxstring = 4 * _LONGEST_LABEL


def printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]


def _unique(text: str, taken: Container[object], first: int = 2) -> str:
    numbered = (f"{text} #{number}" for number in itertools.count(first))
    return next(name for name in itertools.chain([text], numbered) if name not in taken)
