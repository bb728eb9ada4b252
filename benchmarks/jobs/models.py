"""The estimators to time. Each family declares them, and their peers, in its tests' `spec.py`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from jobs.inputs import Input

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from estimators import KINDS, spec_of
from models.factor.spec import factor_likelihood
from specs import Benchmark

__all__ = ["Benchmark", "factor_likelihood", "models_for", "spec_of"]


def models_for(given: Input) -> Iterator[Benchmark]:
    for spec in KINDS:
        yield from spec.benchmarks(given.p, given.q)
