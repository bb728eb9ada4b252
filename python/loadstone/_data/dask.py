"""Dask arrays and data frames. Each block is a part, and stays on its worker."""

import operator
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from types import TracebackType
from typing import Any

import dask
import numpy as np
from dask.system import CPU_COUNT

from loadstone._common.checks import Names
from loadstone._data.frames import columns_like, label_mismatch
from loadstone._data.inspection import Inspection
from loadstone._data.reading import read_table, read_weights
from loadstone._data.stream import Stream, add_part, changed, own_threads
from loadstone._data.table import Table
from loadstone._native import core

_BRANCHES = 8
_MOST_CACHED_FITS = 4
_WEIGHTS = "__sample_weight__"

# On a worker: for each fit and block, the number of the last pass and what it left.
_caches: dict[str, dict[int, tuple[int, Any]]] = {}


@dataclass(frozen=True)
class _Reading:
    """How each block is opened."""

    names: Names
    threads: int


@dataclass(frozen=True)
class _Pass:
    reading: _Reading
    request: bytes
    fit: str
    number: int
    weighting: tuple[float, int]
    inspects: bool


class DaskStream(Stream):
    def __init__(self, X: Any, sample_weight: Any) -> None:
        X = _in_whole_rows(X)
        self.names = np.fromiter(X.columns, dtype=object) if hasattr(X, "columns") else None
        self.n_features = X.shape[1]
        if (
            self.names is not None
            and hasattr(sample_weight, "to_frame")
            and dask.is_dask_collection(sample_weight)
        ):
            # Apart, Dask might cut the two differently.
            X, sample_weight = X.assign(**{_WEIGHTS: sample_weight}), _WEIGHTS
        self._blocks = list(X.to_delayed().ravel() if self.names is None else X.to_delayed())
        self._weights = _weight_blocks(X, self._blocks, sample_weight)
        self._reading = _Reading(self.names, _threads_for_each(len(self._blocks)))
        self._fit, self._passes = uuid.uuid4().hex, 0
        self._seen: list[tuple[int, int, int]] | None = None
        self._left_caches = False

    def _reduce(self, request: bytes, inspects: bool) -> tuple[bytes, Inspection | None]:
        self._passes += 1
        job = _Pass(self._reading, request, self._fit, self._passes, self._weighting, inspects)
        reply, seen, cached, found = self._compute(_reduce_block, _join_replies, job)
        self._left_caches |= cached
        self._seen = self._seen or seen
        for number, (now, before) in enumerate(zip(seen, self._seen, strict=True)):
            if now != before:
                raise changed(f"block {number} differs. Persist it, or seed what makes it")
        self._end_pass(sum(part[0] for part in seen), sum(part[1] for part in seen))
        return reply, found if inspects else None

    def total(self, function: Callable[[Table], Any]) -> Any:
        total = self._compute(_apply_to_block, _add, (function, self._reading))
        if total is None:
            raise ValueError("X has 0 samples.")
        return total

    def __exit__(self, kind: Any, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._left_caches:
            _forget(self._fit)
            if client := _client():
                client.run(_forget, self._fit, on_error="ignore")
        super().__exit__(kind, error, trace)

    def _compute(self, leaf: Callable[..., Any], join: Callable[..., Any], job: Any) -> Any:
        shared, run, merge = _shared(job), dask.delayed(leaf), dask.delayed(join)
        level = [
            run(shared, number, block, weights)
            for number, (block, weights) in enumerate(zip(self._blocks, self._weights, strict=True))
        ]
        while len(level) > _BRANCHES:
            starts = range(0, len(level), _BRANCHES)
            level = [merge(shared, *level[i : i + _BRANCHES]) for i in starts]
        return join(job, *dask.compute(*level, optimize_graph=False))


def map_blocks(X: Any, function: Callable[[Any], Any], example_cell: float, names: Any) -> Any:
    """The function's result for the rows, as a collection like X, or a tuple of them."""
    X = _in_whole_rows(X)
    is_frame = hasattr(X, "columns")
    # One row checks the columns now, and shows the shape of the results.
    example = columns_like(X.columns if is_frame else None, X.shape[1])
    example[:] = example_cell
    single = set(X.dtypes if is_frame else [X.dtype]) <= {np.dtype("f2"), np.dtype("f4")}
    results = function(example.astype(np.float32) if single else example)
    threads = _threads_for_each(X.npartitions)

    def collection(item: int | None, like: Any) -> Any:
        if is_frame and like.ndim < 3:
            like = _as_frame(like, X._meta_nonempty.index[:1], names)
        empty = like[:0]
        apply = partial(_map_block, function, item, empty, threads)
        if is_frame:
            return X.map_partitions(apply, meta=empty, enforce_metadata=False)
        return X.map_blocks(
            apply,
            chunks=(X.chunks[0], *((size,) for size in like.shape[1:])),
            drop_axis=[1] if like.ndim == 1 else [],
            new_axis=[2] if like.ndim == 3 else None,
            meta=np.asarray(empty),
            name=f"loadstone-{uuid.uuid4().hex}",
        )

    if isinstance(results, tuple):
        return tuple(collection(item, like) for item, like in enumerate(results))
    return collection(None, results)


def _as_frame(values: Any, index: Any, names: Any) -> Any:
    import pandas as pd

    if isinstance(values, pd.DataFrame):
        return values.set_axis(index)
    if values.ndim == 1:
        return pd.Series(values, index)
    return pd.DataFrame(values, index, names)


def _map_block(
    function: Callable[[Any], Any], item: int | None, empty: Any, threads: int, block: Any
) -> Any:
    if block.shape[0] == 0:
        return empty if hasattr(block, "index") else np.asarray(empty)
    with own_threads(threads):
        result = function(block)
    result = result if item is None else result[item]
    if not hasattr(block, "index") or empty.ndim == 3:
        return result if hasattr(result, "nnz") else np.asarray(result)
    labels = {"columns": empty.columns} if empty.ndim == 2 else {}
    return type(empty)(np.asarray(result), block.index, **labels, copy=False)


def _in_whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got a Dask collection of {X.ndim} dimension(s).")
    if not hasattr(X, "columns") and np.isnan(X.shape[1]):
        raise ValueError("The number of columns of X is unknown. Call X.compute_chunk_sizes().")
    return X if hasattr(X, "columns") else X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _weight_blocks(X: Any, blocks: list[Any], weights: Any) -> list[Any]:
    if weights is None or (not dask.is_dask_collection(weights) and np.ndim(weights) == 0):
        return [weights] * len(blocks)
    known = not hasattr(X, "columns") and not np.isnan(X.shape[0])
    sizes = X.chunks[0] if known else dask.compute(*(block.shape[0] for block in blocks))
    if hasattr(weights, "rechunk") and weights.shape == (sum(sizes),):
        return list(weights.rechunk((tuple(sizes),)).to_delayed())
    return list(map(_shared, np.split(read_weights(weights, sum(sizes)), np.cumsum(sizes)[:-1])))


def _shared(value: Any) -> Any:
    """One node of the graph, however many tasks use it."""
    return dask.delayed(value, name=f"loadstone-{uuid.uuid4().hex}", traverse=False)


def _client() -> Any:
    return getattr(dask.base.get_scheduler(), "__self__", None)


def _threads_for_each(blocks: int) -> int:
    """Dask runs a task on each of its threads, so a task gets more only if blocks are too few."""
    if hasattr(client := _client(), "nthreads"):
        counts = list(client.nthreads().values()) or [1]
        return max(min(counts) // -(-blocks // len(counts)), 1)
    return max((dask.config.get("num_workers", None) or CPU_COUNT) // blocks, 1)


@contextmanager
def _opened(number: int, block: Any, weights: Any, reading: _Reading) -> Iterator[Table]:
    try:
        if isinstance(weights, str) and weights == _WEIGHTS:
            block, weights = block.drop(columns=_WEIGHTS), block[_WEIGHTS]
        table = read_table(block, sparse=True)
        # Dask does not check that a partition has the columns that its frame declares.
        if reading.names is not None and table.n_features != len(reading.names):
            raise ValueError(f"It has {table.n_features} columns, and X has {len(reading.names)}.")
        if fault := label_mismatch(reading.names, table.names):
            raise ValueError(f"It has {fault}. Select them in each partition, as X[names] does.")
        if weights is not None:
            table.weights = read_weights(weights, table.n_rows)
            table = table.tamed()
        with own_threads(reading.threads):
            yield table
    except (TypeError, ValueError) as error:
        raise type(error)(f"In block {number}: {error}") from None


def _reduce_block(job: _Pass, number: int, block: Any, weights: Any) -> Any:
    reduction = core.Reduction(job.request)
    if block.shape[0] == 0:
        reduction.add_part(np.empty((0, block.shape[1])), None, number, core.Cache())
        return reduction.reply(), [(0, 0, 0)], False, Inspection()
    # What an earlier pass than the last left, before this block moved, is out of date.
    last, cache = _caches.get(job.fit, {}).pop(number, (0, None))
    cache = cache if cache and last == job.number - 1 else core.Cache()
    with _opened(number, block, weights, job.reading) as part:
        add_part(reduction, part.with_scaled_weights(*job.weighting), number, cache)
        found = Inspection().add_rows(part) if job.inspects else Inspection()
        seen = part.n_rows, part.n_counted, core.checksum(*part.native)
    if cache.is_used:
        _caches.setdefault(job.fit, {})[number] = job.number, cache
        for abandoned in list(_caches)[:-_MOST_CACHED_FITS]:
            _forget(abandoned)
    return reduction.reply(), [seen], cache.is_used, found


def _join_replies(job: _Pass, *results: Any) -> Any:
    reduction, found = core.Reduction(job.request), Inspection()
    replies, seen, cached, inspections = zip(*results, strict=True)
    for reply, inspection in zip(replies, inspections, strict=True):
        reduction.add_reply(reply)
        found.add(inspection)
    return reduction.reply(), [part for parts in seen for part in parts], any(cached), found


def _apply_to_block(job: Any, number: int, block: Any, weights: Any) -> Any:
    function, reading = job
    if block.shape[0] == 0:
        return None
    with _opened(number, block, weights, reading) as part:
        return function(part)


def _add(_: Any, *values: Any) -> Any:
    present = [value for value in values if value is not None]
    return reduce(operator.add, present) if present else None


def _forget(fit: str) -> None:
    with suppress(KeyError):
        del _caches[fit]
