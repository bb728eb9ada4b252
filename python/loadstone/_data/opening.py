"""Rows that are not one array in memory: chunks, files and Dask collections."""

import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from inspect import signature
from typing import Any

from loadstone._data.chunks import Chunks
from loadstone._data.frames import unwrapped
from loadstone._data.reading import read_table
from loadstone._data.stream import Stream
from loadstone._data.table import Table
from loadstone._data.weights import WeightSums

Rows = Table | Stream


def is_lazy(X: Any) -> bool:
    return isinstance(X, Chunks | Iterator) or (
        "dask" in sys.modules and hasattr(unwrapped(X), "__dask_graph__")
    )


def open_rows(X: Any, sample_weight: Any = None, one_pass: bool = True) -> Rows:
    """Without `one_pass`, a source that can be read only once is refused, and left unread."""
    if not one_pass:
        require_repeatable(X)
    if not is_lazy(X):
        return read_table(X, sample_weight, sparse=True)
    if hasattr(X, "__dask_graph__"):
        from loadstone._data.dask import DaskStream

        return DaskStream(unwrapped(X), sample_weight)
    return _as_chunks(X)._open(sample_weight)


def weighted_after(rows: Rows, earlier: WeightSums) -> tuple[Rows, WeightSums]:
    """A further batch with its weights on the scale of all the batches, and their sums."""
    own = rows.weight_sums or rows.sum_weights()
    both = earlier + own
    return rows.with_scaled_weights(both.scale / (own.scale if own.total else 1)), both


def require_repeatable(X: Any) -> None:
    if isinstance(X, Chunks | Iterator):
        _as_chunks(X)._require_repeatable()


def row_by_row(method: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a model's method give lazy results for lazy rows."""

    takes_y = "y" in signature(method).parameters

    @wraps(method)
    def dispatch(model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_lazy(X):
            return method(model, X, *args, **kwargs)
        if takes_y and any(own is not None for own in (*args, *kwargs.values())):
            raise TypeError(
                f"{method.__name__} cannot pair y with rows that are read in parts. Pass X in "
                "memory, or leave y out."
            )
        # Fitting again must not change results that are yet to be computed.
        apply = partial(_apply, model._snapshot(), method.__name__, args, kwargs)
        if hasattr(X, "__dask_graph__"):
            from loadstone._data.dask import map_rows

            return map_rows(unwrapped(X), apply, model, method.__name__)
        return _as_chunks(model._lazy_rows(X))._map(apply)

    return dispatch


def _apply(model: Any, name: str, args: Any, kwargs: Any, rows: Any) -> Any:
    return getattr(model, name)(rows, *args, **kwargs)


def _as_chunks(X: Any) -> Chunks:
    return X if isinstance(X, Chunks) else Chunks(X)
