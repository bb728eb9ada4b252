"""Fast factor analysis and mixtures of factor analyzers, right by default."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from loadstone import _native  # noqa: F401

if TYPE_CHECKING:
    from loadstone._public import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        """Loads all the public names at the first use of any."""
        if name == "__version__":
            return import_module("importlib.metadata").version("loadstone")
        if name == "plot":
            return import_module("loadstone.plot")
        if name == "__all__" or not name.startswith("_"):
            public = import_module("loadstone._public")
            globals().update({key: getattr(public, key) for key in ["__all__", *public.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'loadstone' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]

    # The command can often do without them. A program loads them now, and not in its first call.
    if "loadstone_cli" not in sys.modules:
        __getattr__("__all__")
