"""From any kind of data to the model's columns, group by group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from scipy.sparse import issparse

from loadstone._common.checks import spell
from loadstone._common.messages import IdentificationWarning, name_columns, silencing
from loadstone._data.chunks import Chunks, map_chunks, require_repeatable, rows_and_weights
from loadstone._data.files.scan import Scan, table_of
from loadstone._data.frames import (
    as_frame,
    column_labels,
    columns_like,
    is_frame,
    is_pandas,
    require_same_row_order,
    text_of_label,
    unwrapped,
)
from loadstone._data.moments import Moments, moments_of
from loadstone._data.opening import Accepts, is_lazy, open_data
from loadstone._data.reading import read_table, read_weights, require_counts
from loadstone._data.stream import Rows
from loadstone._data.table import require_varying
from loadstone._models.sem.syntax import Relation
from loadstone._models.sem.tokens import mistake

_MOST_GROUPS = 1000


@dataclass
class Group:
    """The data of one group. It has no rows if it came as `Moments`."""

    moments: Moments
    rows: Rows | None

    @property
    def has_holes(self) -> bool:
        return self.rows is not None and self.moments.kind == "missing"

    @property
    def has_sampling_weights(self) -> bool:
        sums = self.moments.weight_sums
        return self.rows is not None and sums is not None and not sums.are_counts

    @property
    def rows_for_variance(self) -> Rows:
        """In the variance of a sum, a sampling weight counts squared, and a count once."""
        assert self.rows
        return self.rows.with_scaled_weights(1, 1 + self.has_sampling_weights)

    @property
    def native_rows(self) -> Any:
        return self.rows.native if self.rows and self.has_holes else None


def column_names(X: Any) -> list[Any] | None:
    """Columns with no names are x0, x1 and so on. None if they are not known yet."""
    if isinstance(X, Scan):
        return [label if isinstance(label, str) else f"x{label}" for label in table_of(X).labels]
    if isinstance(X, Moments):
        X = columns_like(X.feature_names, len(X.covariance))
    if hasattr(X, "columns"):
        return column_labels(X) or list(X.columns)
    return [f"x{j}" for j in range(X.shape[1])] if len(getattr(X, "shape", ())) == 2 else None


def require_variables(
    X: Any, relations: list[Relation], observed: list[str], latent: list[str]
) -> None:
    if (names := column_names(X)) is None:
        return
    for relation in relations:
        for name in {relation.lhs, relation.rhs}.intersection(observed).difference(names):
            near = get_close_matches(name, [*map(str, names), *latent], 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise mistake(
                relation.line, f"{name!r} is no column of {spell('X')}, and no factor.{hint}"
            )
        if relation.op == "=~" and relation.lhs in names:
            raise mistake(relation.line, f"the factor {relation.lhs!r} has a column's name.")


def select(X: Any, observed: list[str]) -> Any:
    """The model's columns of rows or moments that are in memory, or of a Dask collection."""
    X = unwrapped(X)
    X = X if hasattr(X, "shape") or isinstance(X, Moments) else read_table(X).cells
    names = column_names(X) or []
    if not names:
        read_table(X)  # which says why
    for name in observed:
        if (count := names.count(name)) != 1:
            raise ValueError(
                f"{spell('X')} has {count or 'no'} column{'s' * (count > 1)} named {name!r}."
            )
    places = [names.index(name) for name in observed]
    if isinstance(X, Moments):
        (n, mean, covariance), square = X.native(), np.ix_(places, places)
        # Polychoric correlations are of variables that were each given a mean of zero.
        has_means = X.mean is not None and X.kind != "polychoric"
        return Moments.from_native(
            (n, mean[places] if has_means else None, covariance[square]),
            observed,
            kind=X.kind,
            unpaired=None if X.unpaired is None else X.unpaired[square],
        )
    if places == list(range(len(names))):
        return X
    if is_frame(X) and not is_pandas(X):
        return as_frame(X)[observed].to_native()
    return X[observed] if hasattr(X, "columns") else (X.tocsr() if issparse(X) else X)[:, places]


def group_codes(X: Any, group: str) -> tuple[Any, list[str | None]]:
    """Each row's number in a list of the labels, which are in the order that they come."""
    import pandas as pd

    names = column_names(X) or []
    if group not in names:
        raise ValueError(f"{spell('X')} has no column {group!r} to take the groups from.")
    column = X[group] if is_frame(X) else select(X, [group])
    column = column.toarray() if issparse(column) else column
    codes, labels = pd.factorize(np.ravel(np.asarray(column)), use_na_sentinel=False)
    return codes, [text_of_label(label) for label in labels.tolist()]


def as_frames(X: Any, observed: list[str], group: str | None) -> Any:
    """A scan as the model's columns, with the column of groups even if that is text."""
    if not isinstance(X, Scan):
        return X
    names, labels = column_names(X) or [], table_of(X).labels
    for name in [*observed, *filter(None, [group])]:
        if name not in names:
            raise ValueError(f"{X.paths[0]} has no column {name!r}.")
    table = table_of(X).selecting([labels[names.index(name)] for name in observed])
    if group is None and table.is_named:
        return Scan(table)

    def frames() -> Iterator[Any]:
        import pandas as pd

        for cells, rest in table.with_the_rest([labels[names.index(group)]] if group else []):
            frame = pd.DataFrame(cells[:, : len(observed)], columns=observed)
            frame = frame.assign(**{str(group): table.group_labels(kept) for kept in rest.values()})
            yield (frame, cells[:, -1]) if table.weights else frame

    return Chunks(list(frames()) if table.is_small else frames, weighted=bool(table.weights))


def read_groups(
    X: Any, weights: Any, observed: list[str], group: str | None
) -> dict[str | None, Group]:
    if isinstance(X, Mapping):
        if weights is not None or not X:
            raise ValueError("A mapping needs at least one group, and takes no sample_weight.")
        parts = {
            text_of_label(label): (as_frames(rows, observed, None), None)
            for label, rows in X.items()
        }
        if len(parts) < len(X):
            raise ValueError(f"Two of the groups {list(X)} have the same name. Rename one.")
    else:
        require_same_row_order(X := unwrapped(X), weights, "sample_weight")
        X = as_frames(Chunks(X) if isinstance(X, Iterator) else X, observed, group)
        parts = _split(X, weights, group) if group is not None else {None: (X, weights)}
    groups = {}
    for label, (rows, rows_weights) in parts.items():
        try:
            groups[label] = _read(rows, rows_weights, observed)
        except ValueError as error:
            raise ValueError(f"In group {label!r}: {error}" if label else str(error)) from None
    if any(part.has_sampling_weights for part in groups.values()):
        return {label: _as_sampled(part) for label, part in groups.items()}
    return groups


def _as_sampled(group: Group) -> Group:
    """Sampling weights may happen to be whole numbers throughout one group."""
    moments, sums = group.moments, group.moments.weight_sums
    if group.rows is None or sums is None or not sums.are_counts:
        return group
    sums = sums.but(are_counts=False)
    moments = moments.but(weight_sums=sums, n_samples=sums.rows)
    if group.has_holes and moments.log_likelihoods:
        saturated, independent = moments.log_likelihoods
        moments = moments.but(log_likelihoods=(sums.scale * saturated, sums.scale * independent))
    return Group(moments, group.rows.with_scaled_weights(sums.scale))


def _split(X: Any, weights: Any, group: str) -> dict[str | None, tuple[Any, Any]]:
    if isinstance(X, Moments):
        raise ValueError("For groups, pass a mapping from each group's name to its Moments.")
    if isinstance(X, Chunks):
        require_repeatable(X)
        found = [key for rows, _ in rows_and_weights(X) for key in group_codes(rows, group)[1]]
        return {key: (_chunks_of(X, weights, group, key), None) for key in _checked(found, group)}
    if is_lazy(X):
        column = X[group] if hasattr(X, "columns") else select(X, [group])[:, 0]
        labels = list(dict.fromkeys(np.asarray(column.compute()).tolist()))
        masks = {
            key: reduce(or_, [column == label for label in labels if text_of_label(label) == key])
            for key in _checked(list(map(text_of_label, labels)), group)
        }
    else:
        codes, keys = group_codes(X, group)
        _checked(keys, group)
        masks = {
            key: np.isin(codes, [i for i, other in enumerate(keys) if other == key]) for key in keys
        }
    if weights is not None and not is_lazy(weights):
        weights = read_weights(weights, None if is_lazy(X) else X.shape[0])
        masks_now = {key: np.asarray(mask) for key, mask in masks.items()}
        return {
            key: (_where(X, mask), weights[masks_now[key]] if weights.ndim else weights)
            for key, mask in masks.items()
        }
    return {
        key: (_where(X, mask), None if weights is None else weights[mask])
        for key, mask in masks.items()
    }


def _checked(keys: list[str | None], group: str) -> list[str | None]:
    keys = list(dict.fromkeys(keys))
    if None in keys:
        raise ValueError(f"The column of groups, {group!r}, has a missing cell. Drop such rows.")
    if len(keys) > _MOST_GROUPS:
        raise ValueError(f"{group!r} has {len(keys):,} groups; the most is {_MOST_GROUPS:,}.")
    return keys


def _where(X: Any, mask: Any) -> Any:
    if is_frame(X) and not is_pandas(X):
        return as_frame(X)[np.flatnonzero(mask)].to_native()
    return (X.tocsr() if issparse(X) else X)[mask]


def _chunks_of(X: Chunks, weights: Any, group: str, key: str | None) -> Chunks:
    every = None if weights is None else read_weights(weights, None)

    def chunks() -> Iterator[Any]:
        start = 0
        for rows, given in rows_and_weights(X):
            codes, keys = group_codes(rows, group)
            mask = np.array([found == key for found in keys], bool)[codes]
            start = start + len(codes)
            if every is not None:
                given = every[start - len(codes) : start] if every.ndim else every
            yield _where(rows, mask), read_weights(1 if given is None else given, len(codes))[mask]
        if every is not None and every.ndim and len(every) != start:
            raise ValueError(f"sample_weight has {len(every):,} entries, for {start:,} rows.")

    return Chunks(chunks, weighted=True)


def _read(X: Any, weights: Any, observed: list[str]) -> Group:
    if isinstance(X, Moments):
        if weights is not None:
            raise ValueError("Moments have no rows to weight.")
        group = Group(select(X, observed), None)
    else:
        if not isinstance(X, Chunks):
            X = select(X, observed)
        elif not isinstance(X, Scan):
            X = map_chunks(X, lambda chunk: select(chunk, observed))
        rows = open_data(X, weights, Accepts(moments=False))
        rows.names = np.array(observed, object)
        # Whether pairs that are never seen together matter is for the model to say.
        with silencing(IdentificationWarning):
            group = Group(moments_of(rows), rows)
    variances = np.diag(group.moments.covariance)
    require_varying(variances, np.array(observed, object), "Leave it out of the model.")
    # A variance's own variance is a fourth power of the column's unit.
    if (extreme := np.flatnonzero(np.abs(np.log10(variances)) > 120)).size:
        where = name_columns(np.array(observed, object), extreme)
        raise ValueError(
            f"The values in {where} of {spell('X')} are too large, or too small, for standard "
            "errors. Rescale them."
        )
    require_counts(group.moments.n_samples)
    return group
