"""What a parameter's values are drawn from."""

from __future__ import annotations

import copy
import math
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

from covey import _calls
from covey._errors import public


class Sampler:
    """How a domain is drawn from."""

    def __repr__(self) -> str:
        return type(self).__name__


class Uniform(Sampler):
    pass


class LogUniform(Sampler):
    pass


class Grid(Sampler):
    pass


class Normal(Sampler):
    def __init__(self, mean: float = 0.0, sd: float = 1.0) -> None:
        if not sd > 0:
            raise ValueError(f"sd must be above 0, not {sd!r}")
        self.mean = mean
        self.sd = sd


class Quantized(Sampler):
    def __init__(self, sampler: Sampler, q: float) -> None:
        if not q > 0:
            raise ValueError(f"q must be above 0, not {q!r}")
        self.sampler = sampler
        self.q = q

    def get_sampler(self) -> Sampler:
        return self.sampler

    def multiple(self, count: int) -> float:
        """Without the error of binary fractions: three times 0.1 is 0.3."""
        return float(f"{count * self.q:.15g}")


class Domain:
    """A subclass that has its own `sample` is drawn from in the driver."""

    sampler: Sampler | None = None

    def get_sampler(self) -> Sampler:
        return self.sampler or Uniform()

    def sample(self, config: Any = None, size: int = 1, random_state: Any = None) -> Any:
        """One value, or a list of `size`. `random_state` is a seed or a NumPy generator."""
        generator = random.Random(seed_from(random_state))
        values = [self._draw(config, generator) for _ in range(size)]
        return values[0] if size == 1 else values

    def is_grid(self) -> bool:
        return isinstance(self.sampler, Grid)

    def is_function(self) -> bool:
        return False

    def is_valid(self, value: Any) -> bool:
        return True

    @property
    def domain_str(self) -> str:
        return "(unknown)"

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.domain_str}"

    def _draw(self, config: Any, generator: random.Random) -> Any:
        raise NotImplementedError

    def _with(self, sampler: Sampler) -> Self:
        twin = copy.copy(self)
        twin.sampler = sampler
        return twin


def seed_from(random_state: Any) -> int:
    """None stands for NumPy's global generator, if that is loaded, since Ray programs seed it."""
    if random_state is None:
        random_state = sys.modules.get("numpy.random")
    if random_state is None:
        return random.getrandbits(56)
    if hasattr(random_state, "bytes"):
        return int.from_bytes(random_state.bytes(7))
    return int(random_state) % 2**64


class _Interval(Domain):
    lower: Any
    upper: Any

    def uniform(self) -> Self:
        return self._with(Uniform())

    def loguniform(self) -> Self:
        if not (self.lower > 0 and self.upper > 0):
            raise ValueError(
                f"the bounds of a log range must be above 0, not {self.domain_str}; give the values"
                " themselves, and not their logarithms"
            )
        return self._with(LogUniform())

    def quantized(self, q: float) -> Self:
        return self._with(Quantized(self.get_sampler(), q))

    def is_valid(self, value: Any) -> bool:
        return bool(self.lower <= value <= self.upper)

    @property
    def domain_str(self) -> str:
        return f"({self.lower}, {self.upper})"

    def _draw_real(self, sampler: Sampler, generator: random.Random) -> float:
        if isinstance(sampler, Quantized):
            count = round(self._draw_real(sampler.sampler, generator) / sampler.q)
            return sampler.multiple(count)
        if isinstance(sampler, Normal):
            return generator.gauss(sampler.mean, sampler.sd)
        if isinstance(sampler, LogUniform):
            return math.exp(generator.uniform(math.log(self.lower), math.log(self.upper)))
        return generator.uniform(self.lower, self.upper)


class Float(_Interval):
    def __init__(self, lower: float | None, upper: float | None) -> None:
        self.lower = -math.inf if lower is None else lower
        self.upper = math.inf if upper is None else upper

    def normal(self, mean: float = 0.0, sd: float = 1.0) -> Self:
        return self._with(Normal(mean, sd))

    def quantized(self, q: float) -> Self:
        quantized = super().quantized(q)
        for bound in filter(math.isfinite, (self.lower, self.upper)):
            if not math.isclose(bound / q, round(bound / q)):
                raise ValueError(f"the bound {bound} is not a multiple of q, which is {q}")
        return quantized

    def _draw(self, config: Any, generator: random.Random) -> float:
        value = self._draw_real(self.get_sampler(), generator)
        return float(min(max(value, self.lower), self.upper))


class Integer(_Interval):
    """`upper` is left out, unless it is quantized."""

    def __init__(self, lower: int, upper: int) -> None:
        self.lower = lower
        self.upper = upper

    def _ends(self) -> tuple[int, int]:
        """The first value and the last."""
        if not isinstance(self.sampler, Quantized):
            return math.ceil(self.lower), math.ceil(self.upper) - 1
        q = self.sampler.q
        return int(-(-self.lower // q) * q), int(self.upper // q * q)

    def _draw(self, config: Any, generator: random.Random) -> int:
        first, last = self._ends()
        return min(max(math.floor(self._draw_real(self.get_sampler(), generator)), first), last)


class Categorical(Domain):
    def __init__(self, categories: Iterable[Any]) -> None:
        self.categories = list(categories)

    def uniform(self) -> Self:
        return self._with(Uniform())

    def grid(self) -> Self:
        return self._with(Grid())

    def is_valid(self, value: Any) -> bool:
        return value in self.categories

    @property
    def domain_str(self) -> str:
        return str(self.categories)

    def __len__(self) -> int:
        return len(self.categories)

    def __getitem__(self, index: int) -> Any:
        return self.categories[index]

    def _draw(self, config: Any, generator: random.Random) -> Any:
        return generator.choice(self.categories)


class Function(Domain):
    def __init__(self, func: Callable[..., Any]) -> None:
        signature = _calls.Signature("", _calls.parameters_of(func))
        if not callable(func) or signature.fewest > 1:
            raise ValueError("sample_from takes a function of the config, or of nothing")
        self.func = func
        self.pass_config = signature.most > 0

    def is_function(self) -> bool:
        return True

    @property
    def domain_str(self) -> str:
        return f"({_calls.name_of(self.func)})"

    def sample(self, config: Any = None, size: int = 1, random_state: Any = None) -> Any:
        values = [self.func(config) if self.pass_config else self.func() for _ in range(size)]
        return values[0] if size == 1 else values


def grid_search(values: Iterable[Any]) -> dict[str, Any]:
    """Each of the values, with each of those of every other grid."""
    return {"grid_search": values}


def choice(categories: Iterable[Any]) -> Categorical:
    """One of these. A domain within one of them is searched only where that one is chosen."""
    return Categorical(categories).uniform()


@public
def sample_from(func: Callable[..., Any]) -> Function:
    """What `func(config)` or `func()` returns. It runs in the driver, before each trial."""
    return Function(func)


def uniform(lower: float, upper: float) -> Float:
    return Float(lower, upper).uniform()


@public
def quniform(lower: float, upper: float, q: float) -> Float:
    """The multiples of `q`, with both bounds."""
    return uniform(lower, upper).quantized(q)


@public
def loguniform(lower: float, upper: float, base: float = 10) -> Float:
    """Even in the logarithm, which is the same for every `base`."""
    return Float(lower, upper).loguniform()


@public
def qloguniform(lower: float, upper: float, q: float, base: float = 10) -> Float:
    return loguniform(lower, upper).quantized(q)


def randint(lower: int, upper: int) -> Integer:
    """Without `upper`."""
    return Integer(lower, upper).uniform()


@public
def qrandint(lower: int, upper: int, q: int = 1) -> Integer:
    """The multiples of `q`, with both bounds."""
    return randint(lower, upper).quantized(q)


@public
def lograndint(lower: int, upper: int, base: float = 10) -> Integer:
    """Without `upper`."""
    return Integer(lower, upper).loguniform()


@public
def qlograndint(lower: int, upper: int, q: int, base: float = 10) -> Integer:
    return lograndint(lower, upper).quantized(q)


@public
def randn(mean: float = 0.0, sd: float = 1.0) -> Float:
    return Float(None, None).normal(mean, sd)


@public
def qrandn(mean: float, sd: float, q: float) -> Float:
    return randn(mean, sd).quantized(q)
