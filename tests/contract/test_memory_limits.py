"""What would not fit in memory is refused before it is tried."""

import numpy as np
import pytest

from contract.tables import (
    B,
    is_named,
)
from estimators import KINDS, for_every_class, for_kinds, messages


@for_kinds(lambda kind: "sample" in kind.methods, KINDS)
def test_a_sample_beyond_memory_is_refused(kind):
    with pytest.raises(MemoryError, match="GB"):
        kind.fitted().sample(10**13)


HUGE = np.tile(B[:4], 125_000)


@for_kinds(is_named("FactorAnalysis", "PCA"))
def test_a_covariance_beyond_memory_is_refused(kind):
    with messages():
        model = kind.fit(HUGE[:, :300_000], q=1, max_iter=1)
    for method in (model.get_covariance, model.get_precision):
        with pytest.raises(MemoryError, match="GB"):
            method()


@for_every_class
def test_a_fit_beyond_memory_is_refused(kind):
    rows = np.lib.stride_tricks.sliding_window_view(HUGE.ravel()[:800_000], 400_000)
    if kind.name == "SEM":
        rows = rows[:, :2000]
    with pytest.raises((MemoryError, ValueError), match=r"needs [\d,]+ GB|at most [\d,]+ (fe|va)"):
        kind.fit(rows, q=2 if kind.holds_full_covariance else 300_000)
