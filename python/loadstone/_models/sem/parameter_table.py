"""Every parameter of a model, with lavaan's defaults for those that the text leaves out."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from loadstone._common.checks import Floats
from loadstone._common.value import Value
from loadstone._models.sem.syntax import FREE, Relation
from loadstone._models.sem.tokens import mistake
from loadstone._native import COVARIANCE, FIXED, INTERCEPT, PATH

EQUALITIES = (
    *("loadings", "intercepts", "means", "regressions"),
    *("residuals", "residual.covariances", "lv.variances", "lv.covariances"),
)
MOST_PARAMETERS = 5000
_MOST_ROWS = 200_000

Key = tuple[str, str, str]  # lhs, op, rhs
NativeModel = tuple[int, Floats, NDArray[np.int64], Floats]


@dataclass(frozen=True)
class Options:
    std_lv: bool
    orthogonal: bool
    growth: bool
    fixed_x: bool
    means: bool
    group_equal: Collection[str]
    group_partial: Collection[Relation]


class Variables:
    """The roles of a model's variables, each in the order of first mention."""

    def __init__(self, relations: list[Relation]) -> None:
        def side(op: str, name: str) -> list[str]:
            return unique(getattr(relation, name) for relation in relations if relation.op == op)

        self.latent, self.indicators = side("=~", "lhs"), side("=~", "rhs")
        self.outcomes, self.predictors = side("~", "lhs"), side("~", "rhs")
        others = side("~~", "lhs") + side("~~", "rhs") + side("~1", "lhs")
        named = unique(self.indicators + self.outcomes + self.predictors + others)
        self.observed = without(named, self.latent)
        explained = self.indicators + self.outcomes
        self.exogenous = without(self.predictors, [*self.latent, *explained, *others])
        self.independent = without(self.latent, explained)
        final = without(self.outcomes, self.indicators + self.predictors)
        self.final = without(final, self.observed) + without(final, self.latent)


class ParameterTable(Value):
    """One row for each parameter and group. `places()` gives its kind, row, column and number."""

    observed: Annotated[list[str], "p"]
    latent: list[str]
    covariates: list[str]  # the columns that only predict
    exogenous: list[str]  # those, if their moments are taken as given
    keys: Annotated[list[Key], "r"]
    labels: Annotated[list[str], "r"]
    groups: Annotated[list[int], "r"]
    numbers: Annotated[list[int], "r"]  # of the free parameter, or FIXED
    values: Annotated[Floats, "r"]  # before the fit, NaN where a start or a moment of X is needed

    def require_valid(self) -> None:
        if not FIXED <= min(self.numbers) <= max(self.numbers) < len(self.keys):
            raise ValueError("its parameters' numbers are out of range.")
        self.places()  # which looks up every name and operator

    @property
    def n_free(self) -> int:
        return max(self.numbers) + 1

    def places(self, keys: Iterable[Key] | None = None) -> NDArray[np.int64]:
        index = {name: i for i, name in enumerate(self.observed + self.latent)}

        def place(lhs: str, op: str, rhs: str) -> tuple[int, int, int, int]:
            if op == "=~":
                return PATH, index[rhs], index[lhs], FIXED
            kind = {"~": PATH, "~~": COVARIANCE, "~1": INTERCEPT}[op]
            return kind, index[lhs], index[rhs or lhs], FIXED

        places = np.array([place(*key) for key in (self.keys if keys is None else keys)], np.int64)
        if keys is None:
            places[:, 3] = self.numbers
        return places.reshape(-1, 4)

    def models(self, offsets: Floats, values: Floats | None = None) -> list[NativeModel]:
        places, groups = self.places(), np.array(self.groups)
        values, size = self.values if values is None else values, len(self.observed + self.latent)
        return [
            (size, offset, places[groups == g], values[groups == g])
            for g, offset in enumerate(offsets)
        ]

    def with_unpaired_free(self, unpaired: list[Any]) -> Self:
        """Makes a parameter of each covariance of given columns that no row of its group shows."""
        places, given = self.places(), [self.observed.index(name) for name in self.exogenous]
        among = (places[:, 0] == COVARIANCE) & np.isin(places[:, 1:3], given).all(axis=1)
        numbers = list(self.numbers)
        for row in np.flatnonzero(among & np.isnan(self.values)):
            if (pairs := unpaired[self.groups[row]]) is not None and pairs[tuple(places[row, 1:3])]:
                numbers[row] = max(numbers) + 1
        return self.but(numbers=numbers)

    def describe(self, row: int) -> str:
        group = f" in group {self.groups[row] + 1}" if self.groups[-1] else ""
        return f"{' '.join(self.keys[row]).strip()}{group}"


def matrix_of(kind: int, size: int, places: NDArray[np.int64], values: Floats) -> Floats:
    """A, or one triangle of S."""
    chosen, matrix = places[:, 0] == kind, np.zeros((size, size))
    matrix[places[chosen, 1], places[chosen, 2]] = values[chosen]
    return matrix


def unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    unwanted = set(others)
    return [name for name in names if name not in unwanted]


def identity(key: Key) -> Key:
    """The same for every way to write one parameter."""
    lhs, op, rhs = key
    return (
        (rhs, "~", lhs) if op == "=~" else (min(lhs, rhs), op, max(lhs, rhs)) if op == "~~" else key
    )


def build_table(relations: list[Relation], n_groups: int, options: Options) -> ParameterTable:
    roles = Variables(relations)
    every = _with_defaults(relations, roles, options)
    defaults = _Defaults(relations, roles, options)
    partial = {identity(_key(relation)) for relation in options.group_partial}
    for lhs, op, rhs in partial - {identity(_key(relation)) for relation in every}:
        raise ValueError(f"group_partial lists {lhs} {op} {rhs}, which is not in the model.")

    if n_groups > 1 and (size := n_groups * len(every)) > _MOST_ROWS:
        raise ValueError(
            f"All the groups together have {size:,} parameters; the most is {_MOST_ROWS:,}."
        )
    ties = _Ties()
    values, is_free, labels = [], [], list[str]()
    for g in range(n_groups):
        for relation in every:
            fixed, label, start = (
                _in_group(modifier, g, n_groups, relation.line)
                for modifier in (relation.fixed, relation.labels, relation.starts)
            )
            default = defaults.value(relation, g)
            if fixed is None and default is not None:
                fixed = default if start is None else start
            is_free.append(fixed is None or fixed is FREE)
            values.append((np.nan if start is None else start) if is_free[-1] else fixed)
            row, key = len(labels), _key(relation)
            labels.append(label or "")
            ties.add(row, label, relation.line)
            equal = _kind_of(key, roles) in options.group_equal and identity(key) not in partial
            # Labels that are given for each group take the place of the general rule.
            if equal and g and is_free[-1] and len(relation.labels) < 2:
                ties.join(row - g * len(every), row)
    numbers = ties.number(given := np.array(values, float), is_free)
    table = ParameterTable(
        roles.observed,
        roles.latent,
        covariates=roles.exogenous,
        exogenous=roles.exogenous if options.fixed_x else [],
        keys=list(map(_key, every)) * n_groups,
        labels=labels,
        groups=[g for g in range(n_groups) for _ in every],
        numbers=numbers,
        values=given,
    )
    # Parameters that belong to another group alone cost a group nothing.
    uses = Counter(number for number, _ in set(zip(numbers, table.groups, strict=True)))
    del uses[FIXED]
    n_shared = sum(count > 1 for count in uses.values())
    if (size := n_shared + (table.n_free - n_shared) // n_groups) > MOST_PARAMETERS:
        each = " for each group" * (n_groups > 1)
        raise ValueError(
            f"The model has {size:,} parameters{each}; the most is {MOST_PARAMETERS:,}."
        )
    return table


def _key(relation: Relation) -> Key:
    return relation.lhs, relation.op, relation.rhs


def _in_group(values: tuple[Any, ...], g: int, n_groups: int, line: int) -> Any:
    if len(values) not in (0, 1, n_groups):
        raise mistake(line, f"c(...) has {len(values)} values, for {n_groups} group(s).")
    return values[g % len(values)] if values else None


def _with_defaults(relations: list[Relation], roles: Variables, options: Options) -> list[Relation]:
    """A default has no line."""
    every: dict[Key, Relation] = {}
    order = {name: i for i, name in enumerate(roles.latent + roles.observed)}
    for relation in relations:
        if relation.lhs == relation.rhs and relation.op != "~~":
            raise mistake(relation.line, f"{relation.lhs!r} cannot depend on itself.")
        if relation.op == "~~" and order[relation.lhs] > order[relation.rhs]:
            relation = replace(relation, lhs=relation.rhs, rhs=relation.lhs)
        if earlier := every.get(key := identity(_key(relation))):
            written = " ".join(_key(relation)).strip()
            raise mistake(relation.line, f"{written} is in line {earlier.line} already.")
        every[key] = relation
    pairs = [(name, name) for name in without(roles.observed, roles.exogenous) + roles.latent]
    pairs += [*combinations(roles.independent, 2), *combinations(roles.final, 2)]
    pairs += combinations_with_replacement(roles.exogenous, 2)
    keys = [(a, "~~", b) for a, b in pairs]
    keys += [(name, "~1", "") for name in roles.observed + roles.latent if options.means]
    for key in keys:
        every.setdefault(identity(key), Relation(*key))
    return list(every.values())


class _Defaults:
    def __init__(self, relations: list[Relation], roles: Variables, options: Options) -> None:
        self._options, self._latent = options, set(roles.latent)
        self._exogenous = set(roles.exogenous if options.fixed_x else [])
        self._covariates = set(roles.exogenous)
        loadings = [relation for relation in relations if relation.op == "=~"]
        self._markers = {loading.lhs: loading.rhs for loading in reversed(loadings)}
        sizes = Counter(loading.lhs for loading in loadings)
        uses = Counter(loading.rhs for loading in loadings)
        self._alone = {
            loading.rhs for loading in loadings if sizes[loading.lhs] == uses[loading.rhs] == 1
        }

    def value(self, relation: Relation, g: int) -> float | None:
        """What it is fixed at, unless the text says otherwise. NaN is a moment of X."""
        (lhs, op, rhs), options = _key(relation), self._options
        is_default, is_latent = relation.line == 0, lhs in self._latent
        equal = options.group_equal if g else ()
        if op == "=~":
            return 1.0 if self._markers[lhs] == rhs and not options.std_lv else None
        if op != "~" and lhs in self._exogenous:
            return np.nan
        if op == "~~" and lhs == rhs:
            if is_default and lhs in self._alone:
                return 0.0
            freed = is_default and "loadings" in equal and "lv.variances" not in equal
            return 1.0 if is_latent and options.std_lv and not freed else None
        if op == "~~" and is_default and options.orthogonal and is_latent and rhs in self._latent:
            return 0.0
        if op == "~1" and is_default and lhs not in self._covariates:
            freed = is_latent and "intercepts" in equal and "means" not in equal
            return 0.0 if is_latent != options.growth and not freed else None
        return None


def _kind_of(key: Key, roles: Variables) -> str:
    lhs, op, rhs = key
    if op in ("=~", "~"):
        return "loadings" if op == "=~" else "regressions"
    is_latent = lhs in roles.latent
    if lhs in roles.exogenous:
        return ""
    if op == "~1":
        return "means" if is_latent else "intercepts"
    if lhs == rhs:
        return "lv.variances" if is_latent else "residuals"
    return "lv.covariances" if is_latent else "residual.covariances"


class _Ties:
    """Sets of rows that are equal."""

    def __init__(self) -> None:
        self._parents: list[int] = []
        self._lines: list[int] = []
        self._first: dict[str, int] = {}

    def add(self, row: int, label: str | None, line: int) -> None:
        self._parents.append(row)
        self._lines.append(line)
        if label:
            self.join(self._first.setdefault(label, row), row)

    def join(self, first: int, second: int) -> None:
        low, high = sorted([self._root(first), self._root(second)])
        self._parents[high] = low

    def number(self, values: Floats, is_free: list[bool]) -> list[int]:
        """A row that is tied to a fixed one gets its value."""
        roots = [self._root(row) for row in range(len(values))]
        fixed: dict[int, float] = {}
        for row, root in enumerate(roots):
            if (
                not is_free[row]
                and fixed.setdefault(root, values[row]) != values[row]
                and root != row
            ):
                raise mistake(self._lines[row], "parameters that are equal are fixed differently.")
        numbers: dict[int, int] = {}
        for row, root in enumerate(roots):
            values[row] = fixed.get(root, values[row])
        return [
            FIXED if root in fixed else numbers.setdefault(root, len(numbers)) for root in roots
        ]

    def _root(self, row: int) -> int:
        while self._parents[row] != row:
            row = self._parents[row]
        return row
