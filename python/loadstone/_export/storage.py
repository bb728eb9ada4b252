"""Saved models. docs/production.md describes the file."""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from loadstone._common.schema import CLASSES, Saved, check, each, instance
from loadstone._export.atomic import AnyPath, replacing

# Formats 1 and 2 lack only attributes that have a default.
FORMAT = 3

_HEADER = "header.json"
_DTYPES = ("<f8", "<i8", "|b1", "<u4", "<u8")
_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def save(model: Any, path: AnyPath) -> None:
    """Writes a fitted model to one file, which holds no code. Callbacks are not kept.

    The file appears whole or not at all, and until then one that was there stays as it was.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save takes a model, then a path; got a {type(path).__name__} for that.")
    with replacing(path) as file:
        write_model(model, file)


def write_model(model: Any, file: IO[bytes], missing: Sequence[str] = ()) -> None:
    """`missing` are the words that stood for a missing cell in the files that were fitted."""
    if CLASSES.get(type(model).__name__) is not type(model) or not hasattr(model, "fit"):
        raise TypeError(f"Only loadstone's own estimators are saved; got {type(model)}.")
    check_is_fitted(model)
    try:
        check(model, {})
    except ValueError as error:
        raise ValueError(f"This model cannot be saved: {error}") from None
    arrays: list[NDArray[Any]] = []
    header = {"format": FORMAT, "loadstone": version("loadstone"), "model": _encode(model, arrays)}
    if missing:
        header["missing"] = list(missing)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def load(path: AnyPath) -> Any:
    """The model that `save` wrote, in this release or any earlier one. It runs no code.

    Raises ValueError if the file is damaged, or was written in a newer format.
    """
    return read_model(path)[0]


def read_model(path: AnyPath) -> tuple[Any, list[str]]:
    """What `write_model` was given."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            archive = _open_archive(file)
            header = json.loads(archive.read(_HEADER))
            if not header["format"] > FORMAT:
                if header["format"] not in range(1, FORMAT + 1):
                    raise ValueError("its format is unknown.")
                model = _Decoder(archive).decode(header["model"])
                check(model, {})
                if not each(instance(str))(missing := header.get("missing", []), {}):
                    raise ValueError("its words for missing cells are not valid.")
                return model, missing
            release = str(header["loadstone"])[:40]
        except MemoryError:
            raise
        except Exception as error:
            # Libraries meet damage with errors of every kind.
            cause = str(error).rstrip(".") or type(error).__name__
            raise ValueError(f"{path} is damaged, or is not a saved model: {cause}.") from error
    raise ValueError(
        f"{path} was saved by a newer release, loadstone {release}, in a format that "
        f"{version('loadstone')} cannot read. Upgrade loadstone."
    )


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
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, Saved):
        state = {name: item for name, item in vars(value).items() if name in value._rules()}
        return {type(value).__name__: _encode(state, arrays)["dict"]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(value.bit_generator.state, arrays)}
    if not hasattr(value, "__array__"):
        raise TypeError(f"This model cannot be saved: it holds a {type(value).__name__}.")
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 1:
        return {"names": _encode(array.tolist(), arrays)}
    arrays.append(array if array.dtype.str in _DTYPES else array.astype("<f8"))
    return {"array": len(arrays) - 1}


def _open_archive(file: Any) -> zipfile.ZipFile:
    """Nothing is compressed, so nothing can take more room than the file does."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed parts.")
    sizes = (max(member.file_size, member.compress_size) for member in members)
    if sum(sizes) > os.fstat(file.fileno()).st_size:
        raise ValueError("it declares more than it holds.")
    return archive


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._unread = archive, set(archive.namelist())
        self._kinds: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": lambda items: tuple(map(self.decode, items)),
            "names": lambda items: np.fromiter(map(self.decode, items), object),
            "dict": lambda items: {key: self.decode(item) for key, item in items.items()},
            "array": self._array,
            "generator": lambda state: self._generator(state, legacy=False),
            "random_state": lambda state: self._generator(state, legacy=True),
        }

    def decode(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(self.decode, value)) if isinstance(value, list) else value
        ((kind, content),) = value.items()
        if kind in self._kinds:
            return self._kinds[kind](content)
        if kind not in CLASSES:
            raise ValueError(f"it holds a {kind[:40]!r}, which only a newer release could know.")
        owner, rules = object.__new__(CLASSES[kind]), CLASSES[kind]._rules()
        for name in content.keys() - rules.keys():
            raise ValueError(f"a {kind} has no {name[:40]!r}.")
        for name in set(getattr(owner, "_get_param_names", list)()) - content.keys():
            raise ValueError(f"its {kind} lacks {name}.")
        vars(owner).update(self._kinds["dict"](content))
        return owner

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
