"""Tables written a batch at a time, as CSV or Parquet."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from loadstone._common.messages import DataWarning, warn

# A spreadsheet would compute these. A sign before nothing but a number's marks is harmless.
_FORMULA = r"^\s*([=@]|[-+].*[^\d\s.,eE+-])"
_ROW_GROUP_CELLS = 2**20


def require_table_name(path: str) -> None:
    if not path.lower().endswith((".csv", ".tsv", ".parquet", ".pq")):
        raise ValueError(f"--output must end in .csv, .tsv or .parquet; got {path}.")


def write_table(file: IO[bytes], path: str, tables: Iterator[dict[Any, Any]]) -> None:
    import pyarrow

    batches = (pyarrow.table(list(part.values()), names=list(map(str, part))) for part in tables)
    if (first := next(batches, None)) is None:
        raise ValueError("The table has no rows.")
    alike = chain([first], (batch.cast(first.schema) for batch in batches))
    if path.lower().endswith("sv"):
        _write_csv(file, alike, "\t" if path.lower().endswith(".tsv") else ",")
    else:
        _write_parquet(file, alike, first.schema)


def _write_parquet(file: IO[bytes], batches: Iterator[Any], schema: Any) -> None:
    import pyarrow
    import pyarrow.parquet

    # Measurements hardly repeat or compress.
    others = [field.name for field in schema if not pyarrow.types.is_floating(field.type)]
    compression = {name: "snappy" if name in others else "none" for name in schema.names}
    with pyarrow.parquet.ParquetWriter(
        file, schema, use_dictionary=others, compression=compression
    ) as writer:
        held = []
        for batch in batches:
            held.append(batch)
            if sum(map(len, held)) * len(schema) >= _ROW_GROUP_CELLS:
                writer.write_table(pyarrow.concat_tables(held))
                held = []
        if held:
            writer.write_table(pyarrow.concat_tables(held))


def _write_csv(file: IO[bytes], batches: Iterator[Any], delimiter: str) -> None:
    import pyarrow
    import pyarrow.csv

    marked = 0

    def as_text(values: Any) -> Any:
        nonlocal marked
        if "string" not in str(values.type):
            return values
        from pyarrow import compute

        values = values.cast(pyarrow.string())
        formulas = compute.match_substring_regex(values, f"(?s){_FORMULA}")
        marked += compute.sum(formulas).as_py() or 0
        return compute.if_else(formulas, compute.binary_join_element_wise("'", values, ""), values)

    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    for index, batch in enumerate(batches):
        if index == 0:
            names, header = as_text(pyarrow.array(batch.column_names)).to_pylist(), io.StringIO()
            csv.writer(header, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerow(names)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            for field in batch.schema:
                if pyarrow.types.is_nested(field.type) or "binary" in str(field.type):
                    raise ValueError(
                        f"A CSV cannot hold {field.name!r}, a {field.type}. Write Parquet."
                    )
        columns = list(map(as_text, batch.columns))
        pyarrow.csv.write_csv(pyarrow.table(columns, names=batch.column_names), file, options)
    if marked:
        warn(
            f"{marked:,} cell(s) that a spreadsheet would take for formulas now start with an "
            "apostrophe. Parquet output keeps them as they were.",
            DataWarning,
        )
