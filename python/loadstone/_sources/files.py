"""One file of rows: .npy or Parquet. Delimited text is in `text.py`."""

import glob
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

_BATCH_CELLS = 2**19
_PAGE_BYTES = 4096

# The numbers, and the columns that are carried along, by their place.
Batch = tuple[NDArray[Any], Any]


class DataFile(ABC):
    names: list[str] | None = None
    width: int
    n_rows: int | None = None
    numeric: set[int]  # the columns that hold a number
    text: set[int]  # those that hold only other things; the rest are blank
    row_labels: Collection[int] = ()

    def __init__(self, path: Path) -> None:
        self.path, self._state = path, _state_of(path)

    @abstractmethod
    def batches(
        self, database: "Database", columns: Sequence[int], carried: Sequence[int], text: list[int]
    ) -> Iterator[Batch]:
        """It is an error if a column of `text`, which was left out as such, holds a number."""

    def most_cells(self) -> float:
        return (self.n_rows or 0) * self.width

    def require_unchanged(self) -> None:
        if _state_of(self.path) != self._state:
            raise ValueError(f"{self.path} has changed since ls.scan first read it.")


class Database:
    """A private DuckDB, started when it is first needed. It loads and caches nothing."""

    _connection: Any = None

    def query(self, sql: str, threads: int = 1) -> Any:
        if not self._connection:
            self._connection = duckdb().connect(
                config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
            )
            # Reading ahead holds whole row groups, which may be of any size, and is slower too.
            self._connection.execute(
                "SET enable_progress_bar = false; SET read_ahead_depth = 0; "
                "SET disable_parquet_prefetching = true"
            )
        self._connection.execute(f"SET threads = {min(threads, cpu_count())}")
        return self._connection.sql(sql)


def duckdb() -> Any:
    try:
        import duckdb
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f'Reading tables needs {error.name}. Install loadstone with its "files" extra.'
        ) from None
    return duckdb


def literal(text: str) -> str:
    """The only way in which a user's text enters a query. Columns go by position."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    return literal(glob.escape(os.path.abspath(path)))


def batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // width, min(_BATCH_CELLS * 8 // width, 1024), 256)


def to_cells(batch: Any, count: int) -> NDArray[Any]:
    """The first columns, with NaN for null."""
    return np.asarray(batch.select(range(count)).to_tensor(null_to_nan=True, row_major=False))


class NpyFile(DataFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        cells = self._mapped()
        if cells.ndim != 2 or cells.dtype.kind not in "biuf":
            raise ValueError(
                f"{path} must hold a two-dimensional array of numbers; it has shape {cells.shape} "
                f"and dtype {cells.dtype}."
            )
        self.n_rows, self.width = cells.shape
        self.numeric, self.text = set(range(self.width)), set()

    def batches(
        self, database: Database, columns: Sequence[int], carried: Sequence[int], text: list[int]
    ) -> Iterator[Batch]:
        step, whole = (
            max(8 * _BATCH_CELLS // self.width, 256),
            list(columns) == list(range(self.width)),
        )

        def fetch(start: int) -> Batch:
            self.require_unchanged()
            # Each batch has a map of its own, whose pages leave the process when it is dropped.
            cells = np.asarray(self._mapped()[start : start + step])
            along = cells.reshape(1, -1) if cells.flags.c_contiguous else cells.T
            along[:, :: _PAGE_BYTES // cells.itemsize].max()  # reads the pages now
            return cells if whole else cells[:, columns], [cells[:, j].copy() for j in carried]

        return map(fetch, range(0, self.n_rows or 0, step))

    def _mapped(self) -> NDArray[Any]:
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(f"{self.path} is damaged, or is no .npy of numbers: {error}") from None


class ParquetFile(DataFile):
    """Its declared types say which columns are numbers."""

    def __init__(self, path: Path, database: Database) -> None:
        super().__init__(path)
        self._table = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
        try:
            table = database.query(f"FROM {self._table}")
            from pyarrow import parquet

            schema = parquet.read_schema(path)  # DuckDB changes names that differ only in case
            self.names, self._kinds = schema.names, [kind.id for kind in table.types]
            self.n_rows = table.count("*").fetchall()[0][0]
        except (duckdb().Error, ValueError, OSError) as error:
            raise self._damaged(error) from None
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.row_labels = {j for j, name in enumerate(schema.names) if name in index}
        self.width = len(self._kinds)
        self.numeric = {
            j
            for j, kind in enumerate(self._kinds)
            if kind.endswith(("int", "integer", "float", "double", "decimal", "boolean"))
        }
        self.text = {j for j, kind in enumerate(self._kinds) if "null" not in kind} - self.numeric

    def batches(
        self, database: Database, columns: Sequence[int], carried: Sequence[int], text: list[int]
    ) -> Iterator[Batch]:
        for j in self.text.intersection(columns):
            raise ValueError(
                f"{self.path} stores column {(self.names or [])[j]!r} as {self._kinds[j]}, not as "
                "numbers. Convert it, or leave it out with columns=."
            )
        kind = "FLOAT" if all(self._kinds[j] == "float" for j in columns) else "DOUBLE"
        fields = [f"#{j + 1}::{kind}" for j in columns] + [f"#{j + 1}" for j in carried]
        try:
            table = database.query(f"SELECT {', '.join(fields)} FROM {self._table}")
            for batch in table.to_arrow_reader(batch_rows(len(fields))):
                yield to_cells(batch, len(columns)), batch.select(range(len(columns), len(fields)))
        except (duckdb().Error, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> ValueError:
        cause = str(error).partition("\n")[0]
        return ValueError(f"{self.path} is damaged, or is not Parquet: {cause}")


def _state_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
