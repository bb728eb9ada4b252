"""What a class keeps in a saved file, and what each part of that must be like.

A class joins by inheriting `Saved` and listing a rule for each attribute in `_SAVED`. Its settings
are kept too. A letter in a shape stands for one size throughout a model.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

Sizes = dict[str, int]
Rule = Callable[[Any, Sizes], bool]

CLASSES: dict[str, type["Saved"]] = {}


class Saved:
    __slots__ = ()
    _SAVED: ClassVar[dict[str, Rule]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("loadstone."):
            CLASSES[cls.__name__] = cls

    @classmethod
    def _rules(cls) -> dict[str, Rule]:
        settings: list[str] = getattr(cls, "_get_param_names", list)()
        rules: dict[str, Rule] = dict.fromkeys(settings, lambda value, sizes: True)
        for base in reversed(cls.__mro__):
            rules |= vars(base).get("_SAVED", {})
        return rules

    def _check_saved(self) -> None:
        """Raises ValueError for a fault that no single rule can see."""


def check(owner: Saved, sizes: Sizes) -> None:
    for name, rule in owner._rules().items():
        if not rule(getattr(owner, name, None), sizes):
            raise ValueError(f"the {name} of its {type(owner).__name__} is absent or not valid.")
    owner._check_saved()


def array(shape: str, least: float = -np.inf, most: float = np.finfo(float).max) -> Rule:
    """Of float64. It is finite, unless `most` is not."""

    def rule(value: Any, sizes: Sizes) -> bool:
        if not (isinstance(value, np.ndarray) and value.dtype == float):
            return False
        lowest, highest = value.min(initial=np.inf), value.max(initial=-np.inf)
        return _has_shape(value, shape, sizes) and -np.inf < lowest >= least and highest <= most

    return rule


def flags(shape: str) -> Rule:
    return lambda value, sizes: (
        isinstance(value, np.ndarray) and value.dtype == bool and _has_shape(value, shape, sizes)
    )


def names(letter: str) -> Rule:
    return lambda value, sizes: (
        isinstance(value, np.ndarray) and value.dtype == object and _has_shape(value, letter, sizes)
    )


def size(letter: str) -> Rule:
    return lambda value, sizes: count(value, sizes) and sizes.setdefault(letter, value) == value


def position(letter: str) -> Rule:
    return lambda value, sizes: count(value, sizes) and value < sizes[letter]


def count(value: Any, sizes: Sizes) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def number(value: Any, sizes: Sizes) -> bool:
    return isinstance(value, Real) and not np.isnan(float(value))


def amount(value: Any, sizes: Sizes) -> bool:
    return number(value, sizes) and 0 <= value < np.inf


def flag(value: Any, sizes: Sizes) -> bool:
    return isinstance(value, bool | np.bool_)


def one_of(*choices: str) -> Rule:
    return lambda value, sizes: isinstance(value, str) and value in choices


def instance(kind: type) -> Rule:
    def rule(value: Any, sizes: Sizes) -> bool:
        if isinstance(value, kind) and isinstance(value, Saved):
            check(value, sizes)
        return isinstance(value, kind)

    return rule


def maybe(rule: Rule) -> Rule:
    return lambda value, sizes: value is None or rule(value, sizes)


def each(rule: Rule, letter: str = "_") -> Rule:
    return lambda value, sizes: (
        isinstance(value, list | tuple)
        and (letter == "_" or sizes.setdefault(letter, len(value)) == len(value))
        and all(rule(item, sizes) for item in value)
    )


def together(*rules: Rule) -> Rule:
    return lambda value, sizes: (
        isinstance(value, tuple)
        and len(value) == len(rules)
        and all(rule(item, sizes) for rule, item in zip(rules, value, strict=True))
    )


def _has_shape(value: Any, shape: str, sizes: Sizes) -> bool:
    """An underscore stands for any size."""
    return value.ndim == len(shape) and all(
        letter == "_" or sizes.setdefault(letter, length) == length
        for letter, length in zip(shape, value.shape, strict=True)
    )
