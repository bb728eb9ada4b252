"""Checks an estimator's settings against their annotations.

A `Literal` lists the choices, an `int` is a count from 1, and a `float` is not negative. `bounded`
gives other limits. A setting of any other type is for the estimator itself to check.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from loadstone._common.checks import check_choice, check_count, check_flag, check_number
from loadstone._common.value import once_per_class

Setting = TypeVar("Setting")


def bounded(default: Setting, **limits: float) -> Setting:
    """A setting's default, with `least`, `below` or `most`."""
    return dataclasses.field(default=default, metadata=limits)


def check_settings(estimator: Any) -> None:
    for name, check in _checks(type(estimator)).items():
        check(name, getattr(estimator, name))


@once_per_class
def _checks(kind: Any) -> dict[str, Callable[[str, Any], None]]:
    checks: dict[str, Callable[[str, Any], None]] = {}
    hints = get_type_hints(kind)
    for field in dataclasses.fields(kind):
        hint = hints[field.name]
        parts = [hint] if get_origin(hint) in (Literal, None) else get_args(hint)
        words = [word for part in parts if get_origin(part) is Literal for word in get_args(part)]
        words += [None] * (type(None) in parts)
        types = [
            part for part in parts if get_origin(part) is not Literal and part is not type(None)
        ]
        if types == [bool] and not words:
            checks[field.name] = check_flag
        elif types == [bool, int]:
            checks[field.name] = _check_level
        elif types in ([], [bool]):
            checks[field.name] = partial(check_choice, choices=words + [False, True] * len(types))
        elif types in ([int], [float]):
            check: Any = check_count if types == [int] else check_number
            checks[field.name] = partial(check, also=words, **field.metadata)
    return checks


def _check_level(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        check_count(name, value, least=0)
