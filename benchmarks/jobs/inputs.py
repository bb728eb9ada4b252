"""Inputs of awkward sizes and forms, and real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

import real
from workloads import blanked, clusters, factor_data

# What a model is for. Made-up inputs are made to suit; real ones are as they are.
Kind = Literal["factors", "sources", "clusters", "counts", "holes"]


@dataclass(frozen=True)
class Input:
    name: str
    p: int
    q: int
    make: Callable[[Kind], Any]
    unsuited: tuple[Kind, ...] = ()
    times_every_call: bool = False  # and not only `fit`


def _made(n: int, p: int, q: int, form: Callable[[np.ndarray], Any], kind: Kind) -> Any:
    rng = np.random.default_rng(7)
    if kind == "clusters":
        return form(clusters(n, p, 5, min(q, 8), seed=7)[0])
    if kind == "sources":
        return form(rng.laplace(size=(n, q)) @ rng.normal(size=(q, p)) + rng.normal(size=(n, p)))
    X = factor_data(n, p, q, seed=7)
    if kind == "counts":
        return form(1.0 + rng.poisson(np.exp((X - X.mean(axis=0)) / X.std(axis=0) / 2 + 1)))
    return form(blanked(X, 0.1) if kind == "holes" else X)


def _frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("v")


def _synthetic(n: int, p: int, q: int, form: str, **settings: Any) -> Input:
    convert: Any = {
        "": np.asarray,
        " float32": partial(np.asarray, dtype=np.float32),
        " Fortran": np.asfortranarray,
        " frame": _frame,
    }[form]
    return Input(f"{n}x{p}{form} q{q}", p, q, partial(_made, n, p, q, convert), **settings)


def _real(name: str, p: int, q: int, load: Callable[[], Any], *unsuited: Kind) -> Input:
    def make(kind: Kind) -> Any:
        return blanked(load(), 0.1) if kind == "holes" else load()

    return Input(f"{name} q{q}", p, q, make, unsuited)


INPUTS = [
    _synthetic(311, 7, 1, ""),
    _synthetic(1_201, 41, 3, " frame", times_every_call=True),
    _synthetic(700_001, 7, 3, " frame"),
    _synthetic(60_013, 257, 3, " Fortran", times_every_call=True),
    _synthetic(20_011, 257, 64, " float32", times_every_call=True),
    _synthetic(401, 3_001, 3, ""),
    _synthetic(3_000, 3_001, 200, "", unsuited=("holes",)),
    _real("photographs", 192, 20, real.photographs),
    _real("text", 3_001, 20, real.text_counts, "holes", "sources"),
    _real("embeddings", 384, 32, real.embeddings, "counts"),
]
