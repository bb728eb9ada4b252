"""The core's symmetric eigensolver, against LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from loadstone._native import core


def with_values(values):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values),) * 2))[0]
    return axes * values @ axes.T


def wilkinson(n):
    return np.diag(np.abs(np.arange(n) - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)


def graded(n, direction):
    scale = np.geomspace(1e-12, 1e12, n)[::direction]
    return with_values(np.linspace(1, 2, n)) * scale * scale[:, None]


MATRICES = {
    "indefinite": lambda n: with_values(np.linspace(-1, 2, n)),
    "zero": lambda n: np.zeros((n, n)),
    "diagonal": lambda n: np.diag(np.cos(np.arange(n))),
    "rank one": lambda n: np.ones((n, n)),
    "repeated": lambda n: with_values(np.arange(n) % 3),
    "close pairs": wilkinson,
    "zero diagonal": lambda n: np.eye(n, k=1) + np.eye(n, k=-1),
    "exchange": lambda n: np.eye(n)[::-1],
    "rising": lambda n: graded(n, 1),
    "falling": lambda n: graded(n, -1),
    "huge": lambda n: 1e250 * wilkinson(n),
    "tiny": lambda n: 1e-250 * wilkinson(n),
}


@pytest.mark.parametrize("n", [1, 2, 3, 7, 24, 25, 131])
@pytest.mark.parametrize("make", MATRICES.values(), ids=MATRICES)
def test_it_gives_lapacks_values_and_orthonormal_vectors_for_them(make, n):
    matrix = make(n)
    rounding = 1e-15 * (n + 10) * np.abs(np.linalg.eigvalsh(matrix)).max()
    values, vectors = core.eigensystem(np.tril(matrix), n)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1], rtol=0, atol=rounding)
    assert_allclose(matrix @ vectors, vectors * values, rtol=0, atol=rounding)
    assert_allclose(vectors.T @ vectors, np.eye(n), atol=1e-13)
    assert_allclose(core.eigensystem(matrix, 2)[1], vectors[:, :2], atol=1e-15)


def test_a_matrix_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="not finite"):
        core.eigensystem(np.array([[1, 0], [np.nan, 1]]), 2)
