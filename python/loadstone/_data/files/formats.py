"""One file of rows: .npy or Parquet. Delimited text is in `text.py`."""

import glob
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from loadstone._common.checks import spell

_BATCH_CELLS = 2**19
_PAGE_BYTES = 4096
_RESULTS_AHEAD = 3

# The numbers, and the columns that are carried along, by their place.
Batch = tuple[NDArray[Any], Any]


@dataclass(frozen=True)
class Options:
    """What `scan` was told about text. None is to be judged from the file."""

    encoding: str
    delimiter: str | None
    decimal: str | None
    header: bool | None
    missing: Collection[str]
    skip_last: int | None


class DataFile(ABC):
    is_text = False
    names: list[str] | None = None
    width: int
    n_rows: int | None = None
    numeric: set[int]  # the columns that hold a number
    text: set[int]  # those that hold only other things; the rest are blank
    row_labels: Collection[int] = ()
    skip_last: int | None = None

    def __init__(self, path: Path) -> None:
        self.path, self._state = path, _state_of(path)

    @abstractmethod
    def batches(
        self, database: "Database", columns: list[int], carried: list[int], text: dict[int, bool]
    ) -> Iterator[Batch]:
        """`text` has the columns of text, and for each whether a number in it is an error."""

    @abstractmethod
    def stored_type(self, column: int) -> Any:
        """Arrow's, of a column that is carried."""

    def precision(self, column: int) -> type:
        """The float type to which a number was rounded when it was stored in this column."""
        return np.float64

    @property
    def doubts_last_rows(self) -> bool | None:
        """As for `Inspection.report`. Skipping some lines does not vouch for those above them."""
        return None if self.skip_last or not self.is_text else self.skip_last is None

    def most_cells(self) -> float:
        return (self.n_rows or 0) * self.width

    def require_unchanged(self) -> None:
        if _state_of(self.path) != self._state:
            raise ValueError(f"{self.path} has changed since ls.scan first read it.")


class Database:
    """A private DuckDB, started when it is first needed. It loads and caches nothing."""

    _connection: Any = None

    def query(self, sql: str) -> Any:
        if not self._connection:
            self._connection = require("duckdb").connect(
                config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
            )
            # Reading ahead holds whole row groups, which may be of any size, and is slower too.
            self._connection.execute(
                "SET enable_progress_bar = false; SET read_ahead_depth = 0; "
                "SET disable_parquet_prefetching = true; SET threads = 1"
            )
        return self._connection.sql(sql)


def require(package: str) -> Any:
    try:
        import pyarrow  # noqa: F401

        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f'Reading tables needs {error.name}. Install loadstone with its "files" extra.'
        ) from None


def map_ahead(
    function: Callable[[Any], Any], items: Iterable[Any], most_threads: int = 4
) -> Generator[Any]:
    """As `map`, but other threads compute the next results while one is used."""
    pool, coming = ThreadPoolExecutor(min(most_threads, cpu_count())), deque[Future[Any]]()
    try:
        for item in items:
            coming.append(pool.submit(copy_context().run, function, item))
            if len(coming) > _RESULTS_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // width, min(_BATCH_CELLS * 8 // width, 1024), 256)


def to_cells(batch: Any) -> NDArray[Any]:
    """With NaN for null."""
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))


class NpyFile(DataFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        cells = self._mapped()
        if cells.ndim != 2 or cells.dtype.kind not in "biuf":
            raise ValueError(
                f"{path} must hold a two-dimensional array of numbers; it has shape {cells.shape} "
                f"and dtype {cells.dtype}."
            )
        (self.n_rows, self.width), self._dtype = cells.shape, cells.dtype
        self.numeric, self.text = set(range(self.width)), set()

    def batches(
        self, database: Database, columns: list[int], carried: list[int], text: dict[int, bool]
    ) -> Iterator[Batch]:
        step = max(8 * _BATCH_CELLS // self.width, 256)
        whole = list(columns) == list(range(self.width))

        def fetch(start: int) -> Batch:
            self.require_unchanged()
            # Each batch has a map of its own, whose pages leave the process when it is dropped.
            cells = np.asarray(self._mapped()[start : start + step])
            along = cells.reshape(1, -1) if cells.flags.c_contiguous else cells.T
            along[:, :: _PAGE_BYTES // cells.itemsize].max()  # reads the pages now
            return cells if whole else cells[:, columns], [_to_arrow(cells[:, j]) for j in carried]

        return map(fetch, range(0, self.n_rows or 0, step))

    def stored_type(self, column: int) -> Any:
        import pyarrow

        return pyarrow.from_numpy_dtype(self._dtype)

    def precision(self, column: int) -> type:
        return self._dtype.type if self._dtype.kind == "f" else np.float64

    def _mapped(self) -> NDArray[Any]:
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(f"{self.path} is damaged, or is no .npy of numbers: {error}") from None


class ParquetFile(DataFile):
    """Its declared types say which columns are numbers."""

    def __init__(self, path: Path, database: Database) -> None:
        super().__init__(path)
        # The path is the only text of a user's that enters a query. Columns go by position.
        quoted = glob.escape(os.path.abspath(path)).replace("'", "''")
        self._table = f"read_parquet('{quoted}', hive_partitioning = false)"
        try:
            table = database.query(f"FROM {self._table}")
            from pyarrow import parquet, types

            # DuckDB changes some types, and names that differ only in case.
            self._schema = schema = parquet.read_schema(path)
            self.names, self._kinds = schema.names, [kind.id for kind in table.types]
            self.n_rows = table.count("*").fetchall()[0][0]
        except (require("duckdb").Error, ValueError, OSError) as error:
            raise self._damaged(error) from None
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.row_labels = {j for j, name in enumerate(schema.names) if name in index}
        self.width = len(self._kinds)
        self.numeric = {
            j
            for j, kind in enumerate(self._kinds)
            if kind.endswith(("int", "integer", "float", "double", "decimal", "boolean"))
            and not types.is_temporal(schema.field(j).type)  # a duration is stored as an integer
        }
        self.text = {j for j, kind in enumerate(self._kinds) if "null" not in kind} - self.numeric

    def batches(
        self, database: Database, columns: list[int], carried: list[int], text: dict[int, bool]
    ) -> Iterator[Batch]:
        for j in self.text.intersection(columns):
            raise ValueError(
                f"{self.path} stores column {(self.names or [])[j]!r} as "
                f"{self._schema.field(j).type}, not as numbers. Convert it, or leave it out with "
                f"{spell('exclude=')}."
            )
        kind = "FLOAT" if all(self._kinds[j] == "float" for j in columns) else "DOUBLE"
        fields, size = ", ".join(f"#{j + 1}::{kind}" for j in columns), batch_rows(len(columns))
        try:
            others = _Rest(self.path, [self._schema.names[j] for j in carried], size)
            for batch in database.query(f"SELECT {fields} FROM {self._table}").to_arrow_reader(
                size
            ):
                yield to_cells(batch), others.take(len(batch))
        except (require("duckdb").Error, OSError) as error:
            raise self._damaged(error) from None

    def stored_type(self, column: int) -> Any:
        return self._schema.field(column).type

    def precision(self, column: int) -> type:
        kind = self.stored_type(column)
        name = str(getattr(kind, "value_type", kind))
        return {"float": np.float32, "halffloat": np.float16}.get(name, np.float64)

    def _damaged(self, error: Exception) -> ValueError:
        cause = str(error).partition("\n")[0]
        return ValueError(f"{self.path} is damaged, or is not Parquet: {cause}")


class _Rest:
    """Columns of a Parquet file as they are stored, in step with DuckDB's batches."""

    def __init__(self, path: Path, names: list[str], size: int) -> None:
        from pyarrow import parquet

        self._names, self._held = names, list[Any]()
        if names:
            file = parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
            self._batches = file.iter_batches(size, columns=names, use_threads=False)

    def take(self, rows: int) -> list[Any]:
        import pyarrow

        if not self._names or not rows:
            return []
        while sum(map(len, self._held)) < rows:
            self._held.append(next(self._batches))
        table = pyarrow.Table.from_batches(self._held)
        self._held = table[rows:].to_batches()
        return [table[name][:rows] for name in self._names]


def _to_arrow(values: NDArray[Any]) -> Any:
    import pyarrow

    return pyarrow.array(values.copy())


def _state_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
