"""The formulas of defined parameters, with their gradients. They are never run as Python."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import ndtr

from loadstone._common.checks import Floats
from loadstone._models.sem.tokens import Cursor, Token, mistake

Dual = tuple[np.float64, Floats | float]  # a value, and its gradient

# name: the function and its derivative
_FUNCTIONS: dict[str, tuple[Callable[..., np.float64], Callable[..., np.float64]]] = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "abs": (np.abs, np.sign),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "atanh": (np.arctanh, lambda x: 1 / (1 - x * x)),
    "pnorm": (ndtr, lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
}
_DEEPEST = 50


def evaluate(tokens: tuple[Token, ...], line: int, values: Mapping[str, Dual] | None) -> Dual:
    """Without values, it only checks the syntax."""
    cursor = Cursor(tokens, line)
    with np.errstate(all="ignore"):
        result = _Reader(cursor, values).sum(0)
    cursor.expect("end", "an operator")
    return result


class _Reader:
    def __init__(self, cursor: Cursor, values: Mapping[str, Dual] | None) -> None:
        self._cursor, self._values = cursor, values

    def sum(self, depth: int) -> Dual:
        x, dx = self._product(depth)
        while mark := self._cursor.take("+", "-"):
            y, dy = self._product(depth)
            x, dx = (x + y, dx + dy) if mark.kind == "+" else (x - y, dx - dy)
        return x, dx

    def _product(self, depth: int) -> Dual:
        x, dx = self._power(depth)
        while mark := self._cursor.take("*", "/"):
            y, dy = self._power(depth)
            x, dx = (x * y, dx * y + x * dy) if mark.kind == "*" else (x / y, (dx - x / y * dy) / y)
        return x, dx

    def _power(self, depth: int) -> Dual:
        if depth > _DEEPEST:
            raise mistake(self._cursor.peek().line, "the formula is nested too deeply.")
        if sign := self._cursor.take("+", "-"):
            x, dx = self._power(depth + 1)
            return (x, dx) if sign.kind == "+" else (-x, -dx)
        x, dx = self._atom(depth + 1)
        if not self._cursor.take("^"):
            return x, dx
        y, dy = self._power(depth + 1)
        return x**y, y * x ** (y - 1) * dx + (x**y * np.log(x) * dy if np.any(dy) else 0)

    def _atom(self, depth: int) -> Dual:
        cursor = self._cursor
        if number := cursor.take("number"):
            return np.float64(number.text), 0.0
        name = None if cursor.peek().kind == "(" else cursor.expect("name", "a label or a number")
        if cursor.take("("):
            if name and name.text not in _FUNCTIONS:
                known = ", ".join(_FUNCTIONS)
                raise mistake(name.line, f"{name.text!r} is not one of the functions: {known}.")
            x, dx = self.sum(depth)
            cursor.expect(")", "')'")
            function, derivative = _FUNCTIONS[name.text] if name else (np.positive, np.ones_like)
            return function(x), derivative(x) * dx
        assert name
        if self._values is None:
            return np.float64(1), 0.0
        if name.text not in self._values:
            raise mistake(name.line, f"{name.text!r} is no label, and is not defined above.")
        return self._values[name.text]
