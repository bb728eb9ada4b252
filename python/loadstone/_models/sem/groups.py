"""From any kind of data to the model's columns, group by group."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from scipy.sparse import issparse

from loadstone._common.messages import IdentificationWarning, silencing
from loadstone._data.chunks import Chunks
from loadstone._data.files.scan import Scan
from loadstone._data.frames import (
    as_frame,
    column_labels,
    is_frame,
    require_same_row_order,
    text_of_label,
    unwrapped,
)
from loadstone._data.moments import Moments
from loadstone._data.opening import Rows, is_lazy, open_rows
from loadstone._data.reading import read_table, read_weights, require_counts
from loadstone._data.table import columns_like, name_columns, require_varying
from loadstone._models.sem.syntax import Relation
from loadstone._models.sem.tokens import mistake

_MOST_GROUPS = 1000


@dataclass
class Sample:
    moments: Moments
    rows: Rows | None

    @property
    def has_holes(self) -> bool:
        return self.rows is not None and self.moments.kind == "missing"

    @property
    def has_sampling_weights(self) -> bool:
        sums = self.moments._weight_sums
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
        return [own if isinstance(own, str) else f"x{own}" for own in X._all_labels()]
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
            raise mistake(relation.line, f"{name!r} is no column of X, and no factor.{hint}")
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
            raise ValueError(f"X has {count or 'no'} column{'s' * (count > 1)} named {name!r}.")
    places = [names.index(name) for name in observed]
    if isinstance(X, Moments):
        n, mean, covariance = X._native()
        native = n, mean[places], covariance[np.ix_(places, places)]
        part = Moments._from_native(native, np.array(observed, object))
        # Polychoric correlations are of variables that were each given a mean of zero.
        has_means = X.mean is not None and X.kind != "polychoric"
        part.kind, part.mean = X.kind, part.mean if has_means else None
        if X._unpaired is not None:
            part._unpaired = X._unpaired[np.ix_(places, places)]
        return part
    if places == list(range(len(names))):
        return X
    if is_frame(X) and not hasattr(X, "iloc"):
        return as_frame(X)[observed].to_native()
    return X[observed] if hasattr(X, "columns") else (X.tocsr() if issparse(X) else X)[:, places]


def group_codes(X: Any, group: str) -> tuple[Any, list[str | None]]:
    """Each row's number in a list of the labels, which are in the order that they come."""
    import pandas as pd

    names = column_names(X) or []
    if group not in names:
        raise ValueError(f"X has no column {group!r} to take the groups from.")
    column = X[group] if is_frame(X) else select(X, [group])
    column = column.toarray() if issparse(column) else column
    codes, labels = pd.factorize(np.ravel(np.asarray(column)), use_na_sentinel=False)
    return codes, [text_of_label(label) for label in labels.tolist()]


def as_frames(X: Any, observed: list[str], group: str | None) -> Any:
    """A scan as the model's columns, with the column of groups even if that is text."""
    if not isinstance(X, Scan):
        return X
    names, labels = column_names(X) or [], X._all_labels()
    for name in [*observed, *filter(None, [group])]:
        if name not in names:
            raise ValueError(f"{X.paths[0]} has no column {name!r}.")
    scan = copy.copy(X)
    scan._make_iterator, scan._text = scan._frames, []
    scan.columns = [labels[names.index(name)] for name in observed]
    if group is None and scan._is_named():
        return scan

    def frames() -> Iterator[Any]:
        import pandas as pd

        for cells, rest in scan._with_the_rest([labels[names.index(group)]] if group else []):
            frame = pd.DataFrame(cells[:, : len(observed)], columns=observed)
            frame = frame.assign(**{str(group): scan._group_labels(own) for own in rest.values()})
            yield (frame, cells[:, -1]) if scan._weighted else frame

    return Chunks(list(frames()) if scan._is_small() else frames, weighted=scan._weighted)


def read_groups(
    X: Any, weights: Any, observed: list[str], group: str | None
) -> dict[str | None, Sample]:
    if isinstance(X, Mapping):
        if weights is not None or not X:
            raise ValueError("A mapping needs at least one group, and takes no sample_weight.")
        parts = {
            text_of_label(label): (as_frames(own, observed, None), None) for label, own in X.items()
        }
        if len(parts) < len(X):
            raise ValueError(f"Two of the groups {list(X)} have the same name. Rename one.")
    else:
        require_same_row_order(X := unwrapped(X), weights, "sample_weight")
        X = as_frames(Chunks(X) if isinstance(X, Iterator) else X, observed, group)
        parts = _split(X, weights, group) if group is not None else {None: (X, weights)}
    samples = {}
    for label, (own, own_weights) in parts.items():
        try:
            samples[label] = _read(own, own_weights, observed)
        except ValueError as error:
            raise ValueError(f"In group {label!r}: {error}" if label else str(error)) from None
    if any(sample.has_sampling_weights for sample in samples.values()):
        return {label: _as_sampled(sample) for label, sample in samples.items()}
    return samples


def _as_sampled(sample: Sample) -> Sample:
    """Sampling weights may happen to be whole numbers throughout one group."""
    moments, sums = copy.copy(sample.moments), sample.moments._weight_sums
    if sample.rows is None or sums is None or not sums.are_counts:
        return sample
    moments._weight_sums = sums = replace(sums, are_counts=False)
    moments.n_samples = sums.rows
    if sample.has_holes:
        saturated, independent = moments._likelihoods
        moments._likelihoods = sums.scale * saturated, sums.scale * independent
    return Sample(moments, sample.rows.with_scaled_weights(sums.scale))


def _split(X: Any, weights: Any, group: str) -> dict[str | None, tuple[Any, Any]]:
    if isinstance(X, Moments):
        raise ValueError("For groups, pass a mapping from each group's name to its Moments.")
    if isinstance(X, Chunks):
        X._require_repeatable()
        found = [key for chunk in X for key in group_codes(X._split(chunk)[0], group)[1]]
        return {key: (_chunks_of(X, weights, group, key), None) for key in _checked(found, group)}
    if is_lazy(X):
        column = X[group] if hasattr(X, "columns") else select(X, [group])[:, 0]
        labels = list(dict.fromkeys(np.asarray(column.compute()).tolist()))
        masks = {
            key: reduce(or_, [column == own for own in labels if text_of_label(own) == key])
            for key in _checked(list(map(text_of_label, labels)), group)
        }
    else:
        codes, keys = group_codes(X, group)
        _checked(keys, group)
        masks = {
            key: np.isin(codes, [i for i, own in enumerate(keys) if own == key]) for key in keys
        }
    if weights is not None and not is_lazy(weights):
        weights = read_weights(weights, None if is_lazy(X) else X.shape[0])
        masks_now = {key: np.asarray(own) for key, own in masks.items()}
        return {
            key: (_where(X, own), weights[masks_now[key]] if weights.ndim else weights)
            for key, own in masks.items()
        }
    return {
        key: (_where(X, own), None if weights is None else weights[own])
        for key, own in masks.items()
    }


def _checked(keys: list[str | None], group: str) -> list[str | None]:
    keys = list(dict.fromkeys(keys))
    if None in keys:
        raise ValueError(f"The column of groups, {group!r}, has a missing cell. Drop such rows.")
    if len(keys) > _MOST_GROUPS:
        raise ValueError(f"{group!r} has {len(keys):,} groups; the most is {_MOST_GROUPS:,}.")
    return keys


def _where(X: Any, mask: Any) -> Any:
    if is_frame(X) and not hasattr(X, "iloc"):
        return as_frame(X)[np.flatnonzero(mask)].to_native()
    return (X.tocsr() if issparse(X) else X)[mask]


def _chunks_of(X: Chunks, weights: Any, group: str, key: str | None) -> Chunks:
    every = None if weights is None else read_weights(weights, None)

    def chunks() -> Iterator[Any]:
        start = 0
        for chunk in X:
            rows, own = X._split(chunk)
            codes, keys = group_codes(rows, group)
            mask, start = np.array([own == key for own in keys], bool)[codes], start + len(codes)
            if every is not None:
                own = every[start - len(codes) : start] if every.ndim else every
            yield _where(rows, mask), read_weights(1 if own is None else own, len(codes))[mask]
        if every is not None and every.ndim and len(every) != start:
            raise ValueError(f"sample_weight has {len(every):,} entries, for {start:,} rows.")

    return Chunks(chunks, weighted=True)


def _read(X: Any, weights: Any, observed: list[str]) -> Sample:
    if isinstance(X, Moments):
        if weights is not None:
            raise ValueError("Moments have no rows to weight.")
        sample = Sample(select(X, observed), None)
    else:
        if not isinstance(X, Chunks):
            X = select(X, observed)
        elif not isinstance(X, Scan):
            X = X._map(lambda chunk: select(chunk, observed))
        rows = open_rows(X, weights)
        rows.names = np.array(observed, object)
        rows.require_two_rows()
        # Whether pairs that are never seen together matter is for the model to say.
        with silencing(IdentificationWarning):
            sample = Sample(Moments._of(rows), rows)
    variances = np.diag(sample.moments.covariance)
    require_varying(variances, np.array(observed, object), "Leave it out of the model.")
    # A variance's own variance is a fourth power of the column's unit.
    if (extreme := np.flatnonzero(np.abs(np.log10(variances)) > 120)).size:
        where = name_columns(np.array(observed, object), extreme)
        raise ValueError(
            f"The values in {where} of X are too large, or too small, for standard errors. "
            "Rescale them."
        )
    require_counts(sample.moments.n_samples)
    return sample
