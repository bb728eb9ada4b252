"""Saved models. docs/production.md describes the file."""

import dataclasses
import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import loadstone
from loadstone._common.value import VALUES, Value, check
from loadstone._data.frames import is_pandas, savable_label
from loadstone._estimator.base import Estimator, fitted_of, output_config, value_type, with_fitted
from loadstone._estimator.record import Fitted
from loadstone._export import legacy
from loadstone._export.atomic import AnyPath, replacing

FORMAT = 3

_HEADER = "header.json"
_DTYPES = ("<f8", "<i8", "|b1", "<u4", "<u8")
_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def save(model: Any, path: AnyPath | IO[bytes], metadata: Mapping[str, Any] | None = None) -> None:
    """Writes a fitted model to one file, which holds no code. Callbacks are not kept.

    `path` may be a file that is open for writing bytes. Otherwise the file appears whole or not at
    all, and until then one that was there stays as it was.

    `metadata` is anything that JSON can hold, such as the date and source of the data. The loaded
    model has it as `metadata_`, and keeps it through `partial_fit` and when it is saved again.
    """
    _require_path_or_file(path, "write", "save takes a model, then")
    if _estimator_named(name := type(model).__name__) is not type(model):
        raise TypeError(f"Only loadstone's own estimators are saved; got {type(model)}.")
    fitted, arrays = fitted_of(model).without_rows(), list[NDArray[Any]]()
    try:
        check(fitted, {})
    except ValueError as error:
        raise ValueError(f"This model cannot be saved: {error}") from None
    state = {"settings": model.get_params(deep=False), "output": output_config(model)}
    header = {
        "format": FORMAT,
        "loadstone": version("loadstone"),
        "estimator": name,
        **_encode(state | {"fitted": fitted.but(metadata=None)}, arrays)["dict"],
        "metadata": _as_json(fitted.metadata if metadata is None else metadata),
    }
    text = json.dumps(header, allow_nan=False)
    if isinstance(path, str | os.PathLike):
        with replacing(path) as file:
            _write(file, text, arrays)
    else:
        # A zip is written by going back over it, which a compressed or appending file cannot do.
        _write(whole := io.BytesIO(), text, arrays)
        path.write(whole.getvalue())


def _write(file: Any, header: str, arrays: list[NDArray[Any]]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def _require_path_or_file(path: Any, method: str, call: str) -> None:
    is_binary_file = hasattr(path, method) and not isinstance(path, io.TextIOBase)
    if not (is_binary_file or isinstance(path, str | os.PathLike)):
        raise TypeError(
            f"{call} a path or a binary file, such as io.BytesIO; got a {type(path).__name__}."
        )


def load(path: AnyPath | IO[bytes]) -> Any:
    """The model that `save` wrote, in this release or any earlier one. It runs no code.

    `path` may be a file that is open for reading bytes. Raises ValueError if the file is damaged,
    or was written in a newer format.
    """
    _require_path_or_file(path, "read", "load takes")
    if isinstance(path, str | os.PathLike):
        with open(os.path.expanduser(path), "rb") as file:
            return _read(file, str(path))
    if path.seekable():
        path.seek(0)
    return _read(io.BytesIO(path.read()), "The file")


def _read(file: IO[bytes], name: str) -> Estimator:
    try:
        archive = _open_archive(file if file.seekable() else io.BytesIO(file.read()))
        header = json.loads(archive.read(_HEADER))
        if not header["format"] > FORMAT:
            return _restore(header, archive)
        release = str(header["loadstone"])[:40]
    except MemoryError:
        raise
    except Exception as error:
        # Libraries meet damage with errors of every kind.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{name} is damaged, or is not a saved model: {cause or 'it ends early'}."
        ) from error
    raise ValueError(
        f"{name} was saved by a newer release, loadstone {release}, in a format that "
        f"{version('loadstone')} cannot read. Upgrade loadstone."
    )


def _restore(header: dict[str, Any], archive: zipfile.ZipFile) -> Estimator:
    if header["format"] == FORMAT:
        decode = _Decoder(archive, _make_value).decode
        name = header["estimator"]
        settings, output = decode(header["settings"]), decode(header["output"])
        fitted: Fitted = decode(header["fitted"]).but(metadata=header["metadata"])
    elif header["format"] in (1, 2):
        name, settings, output, fitted = legacy.read(header, _Decoder(archive, legacy.Saved).decode)
    else:
        raise ValueError("its format is unknown.")
    if (kind := _estimator_named(name)) is None:
        raise ValueError(f"it holds a {name[:40]!r}, which only a newer release could know.")
    check(fitted, {})
    if not isinstance(fitted.value, value_type(kind)):
        raise ValueError(f"a {name} does not hold a {type(fitted.value).__name__}.")
    model = kind(**{field.name: settings[field.name] for field in dataclasses.fields(kind)})
    return with_fitted(model.set_output(**output) if output else model, fitted)


def _estimator_named(name: str) -> Any:
    kind = getattr(loadstone, name) if name in loadstone.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Estimator) else None


def _make_value(name: str, fields: dict[str, Any]) -> Value:
    if name not in VALUES:
        raise ValueError(f"it holds a {name[:40]!r}, which only a newer release could know.")
    for field in fields.keys() ^ {field.name for field in dataclasses.fields(VALUES[name])}:
        raise ValueError(f"its {name} {'has no' if field in fields else 'lacks'} {field[:40]!r}.")
    return VALUES[name].from_fields(fields)


def _as_json(metadata: Any) -> Any:
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"metadata must be a mapping; got a {type(metadata).__name__}.")
    try:
        text = json.dumps(metadata and dict(metadata), allow_nan=False, default=_plain_numbers)
    except (TypeError, ValueError) as error:
        raise type(error)(f"metadata must be what JSON can hold: {error}.") from None
    return json.loads(text)


def _plain_numbers(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it has a {type(value).__name__}; pass that as text")


def _encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """As JSON, in which an object has one key, which says what it stands for."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, set | frozenset):
        return _encode(sorted(value), arrays)
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, Value):
        return {type(value).__name__: _encode(value.fields(), arrays)["dict"]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(value.bit_generator.state, arrays)}
    if is_pandas(value):
        labels = [list(map(savable_label, axis.tolist())) for axis in value.axes]
        return {"labelled": _encode([value.to_numpy(float), *labels], arrays)}
    if not hasattr(value, "__array__"):
        raise TypeError(f"This model cannot be saved: it holds a {type(value).__name__}.")
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 1:
        return {"names": _encode(array.tolist(), arrays)}
    widest = "<i8" if array.dtype.kind in "iu" else "<f8"
    arrays.append(array if array.dtype.str in _DTYPES else array.astype(widest))
    return {"array": len(arrays) - 1}


def _labelled(cells: NDArray[Any], *labels: list[Any]) -> Any:
    import pandas as pd

    return (pd.Series if cells.ndim == 1 else pd.DataFrame)(cells, *labels)


def _open_archive(file: Any) -> zipfile.ZipFile:
    """Nothing is compressed, so nothing can take more room than the file does."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed parts.")
    sizes = (max(member.file_size, member.compress_size) for member in members)
    if sum(sizes) > file.seek(0, os.SEEK_END):
        raise ValueError("it declares more than it holds.")
    return archive


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, make: Callable[[str, Any], Any]) -> None:
        """`make` gives an object from the name of its class and its fields."""
        self._archive, self._unread, self._make = archive, set(archive.namelist()), make
        self._kinds: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": lambda items: tuple(map(self.decode, items)),
            "names": lambda items: np.fromiter(map(self.decode, items), object),
            "dict": lambda items: {key: self.decode(item) for key, item in items.items()},
            "array": self._array,
            "labelled": lambda parts: _labelled(*self.decode(parts)),
            "generator": lambda state: self._generator(state, legacy=False),
            "random_state": lambda state: self._generator(state, legacy=True),
        }

    def decode(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(self.decode, value)) if isinstance(value, list) else value
        ((kind, content),) = value.items()
        if kind in self._kinds:
            return self._kinds[kind](content)
        return self._make(kind, self._kinds["dict"](content))

    def _array(self, index: int) -> NDArray[Any]:
        self._unread.remove(name := f"{index}.npy")
        content = self._archive.read(name)  # which checks its CRC
        stream = io.BytesIO(content)
        npy.read_magic(stream)
        shape, fortran, dtype = npy.read_array_header_1_0(stream)
        size = math.prod(shape) * dtype.itemsize
        if dtype.str not in _DTYPES or size != len(content) - stream.tell():
            raise ValueError(f"{name} is not what it declares.")
        cells = np.frombuffer(content, dtype, offset=stream.tell())
        return cells.reshape(shape, order="F" if fortran else "C").copy("K")

    def _generator(self, encoded: Any, legacy: bool) -> Any:
        state = self.decode(encoded)
        # NumPy trusts these two positions.
        places = state["state"].get("pos", 0), 156 * state.get("buffer_pos", 0)
        if state["bit_generator"] not in _GENERATORS or not all(0 <= at <= 624 for at in places):
            raise ValueError("its random state is not valid.")
        bits = getattr(np.random, state["bit_generator"])()
        if not legacy:
            bits.state = state
            return np.random.Generator(bits)
        generator = np.random.RandomState(bits)
        generator.set_state(state)
        return generator
