"""The native code against the NumPy reference and against formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

import loadstone as ls
from datasets import DTYPES, as_counts, as_dtype, layouts, simulate
from models.factor import reference


def random_model(p, q, seed=0):
    rng = np.random.default_rng(seed)
    return ls.FactorAnalysis.from_parameters(
        rng.normal(size=(q, p)), rng.uniform(0.5, 2, p), rng.normal(size=p)
    )


def assert_em_follows_reference(X, q, weights=None, steps=3):
    model = random_model(X.shape[1], q).set_params(solver="em", warm_start=True, max_iter=1, tol=0)
    expected, rows = reference.of(model), X.astype(float)
    counts = np.ones(len(X)) if weights is None else as_counts(weights)
    for _ in range(steps):
        with pytest.warns(ConvergenceWarning, match="max_iter=1"):
            model.fit(X, sample_weight=weights)
        expected = reference.em_step(expected, rows, counts)
        assert_allclose(model.mean_, expected[0], rtol=1e-10, atol=1e-12)
        assert_allclose(model.noise_variance_, expected[2], rtol=1e-9)
        assert_allclose(model.get_covariance(), reference.covariance(expected), atol=1e-8)
        assert_allclose(
            model.loglike_, [counts @ reference.log_density(expected, rows)], rtol=1e-11
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "p"), [(301, 11), (70, 263)], ids=["stored", "matrix-free"])
def test_em_equals_the_reference_for_every_dtype_and_layout(dtype, n, p):
    for X in layouts(as_dtype(simulate(n, p, 3), dtype)).values():
        assert_em_follows_reference(X, 3, steps=2)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("n", "p", "q"), [(50, 5, 1), (3000, 40, 9), (700, 365, 4), (333, 600, 5), (101, 1301, 2)]
)
def test_weighted_em_equals_the_reference(n, p, q, order):
    weights = np.random.default_rng(1).integers(0, 4, n) * 0.7
    assert_em_follows_reference(np.array(simulate(n, p, q), order=order), q, weights)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scores_equal_the_reference_for_every_dtype_and_layout(dtype):
    model = random_model(19, 3)
    cells = as_dtype(simulate(61, 19, 3), dtype)
    expected = reference.of(model), cells.astype(float)
    single = dtype in ("f2", "f4")
    tolerance = {"rtol": 1e-6 if single else 1e-10, "atol": 1e-10}
    for X in layouts(cells).values():
        assert model.transform(X).dtype == (np.float32 if single else np.float64)
        assert_allclose(model.transform(X), reference.posterior(*expected)[0], **tolerance)
        assert_allclose(model.score_samples(X), reference.log_density(*expected), **tolerance)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("q", [1, 2, 4, 5, 6, 7, 11, 16, 33])
def test_scores_equal_the_reference_for_every_kernel_size(q, order):
    p = 30 * q + 7
    model, X = random_model(p, q), np.array(simulate(25 + 9 * q, p, q), order=order)
    means, covariances = model.posterior(X)
    expected_means, expected_covariance = reference.posterior(reference.of(model), X)
    assert_allclose(means, expected_means, atol=1e-9)
    assert_allclose(covariances, [expected_covariance] * len(X), atol=1e-12)
    assert_allclose(model.score_samples(X), reference.log_density(reference.of(model), X), 1e-11)


def test_the_reference_density_is_scipys():
    model, X = reference.of(random_model(6, 2)), simulate(9, 6, 2)
    expected = multivariate_normal(model[0], reference.covariance(model)).logpdf(X)
    assert_allclose(reference.log_density(model, X), expected)


def test_two_feature_example():
    model = ls.FactorAnalysis.from_parameters([[0.8, 0.6]], [0.36, 0.64])
    assert_allclose(model.get_covariance(), [[1, 0.48], [0.48, 1]])
    means, covariances = model.posterior([[1, 1], [1, -1]])
    assert_allclose(means, [[35 / 37], [5 / 13]])
    assert_allclose(covariances, np.full((2, 1, 1), 144 / 481))
    swapped = ls.FactorAnalysis.from_parameters([[0.6, 0.8]], [0.64, 0.36])
    assert_allclose(swapped.score_samples([[1, 2]]), model.score_samples([[1, 2]]))


def test_school_subjects_example():
    loadings = np.array([[0.1, 0.9], [0.8, 0.1], [0.9, 0.1], [0.2, 0.8], [0.1, 0.9]])
    spread = 15
    noise = spread**2 * (1 - np.sum(loadings**2, axis=1))
    model = ls.FactorAnalysis.from_parameters(spread * loadings.T, noise, np.full(5, 70))
    assert_allclose(model.loadings_, loadings)
    assert_allclose([model.communalities_[1], model.uniquenesses_[1]], [0.65, 0.35])
    [[science, language]] = model.transform([[60, 90, 85, 55, 60]])
    assert science > 1 and language < -0.5


def test_precision_inverts_covariance():
    model = random_model(9, 3)
    assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(9), atol=1e-12)


def test_inverse_transform_is_the_expected_row():
    model = random_model(9, 3)
    assert_allclose(model.inverse_transform(np.eye(3)), model.components_ + model.mean_)
    with pytest.raises(ValueError, match="2 columns, for 3 factors"):
        model.inverse_transform(np.eye(2))


def test_samples_have_the_models_moments():
    model = random_model(5, 2)
    rows = model.sample(200_000)
    assert_allclose(rows.mean(axis=0), model.mean_, atol=0.02)
    assert_allclose(np.cov(rows.T), model.get_covariance(), atol=0.05)
    assert_array_equal(model.sample(3), model.sample(3))
    assert not np.allclose(model.sample(3), model.sample(3, random_state=1))


def test_information_criteria_count_the_means():
    model, X = random_model(7, 2), simulate(40, 7, 2)
    deviance = -2 * reference.log_density(reference.of(model), X).sum()
    free = 7 + 7 + 7 * 2 - 1
    assert_allclose(model.aic(X), deviance + 2 * free)
    assert_allclose(model.bic(X), deviance + np.log(40) * free)
    assert_allclose(model.bic(X, sample_weight=2), model.bic(np.vstack([X, X])))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 1]), "components must have shape"),
        (([[1, 2]], [1, 1, 1]), "noise_variance must have shape"),
        (([[1, 2]], [1, -1]), "must be positive"),
        (([[1, 2]], [1, 0]), "must be positive"),
        (([[1, np.nan]], [1, 1]), "components contains NaN"),
        (([[1, 2]], [1, 1], [0]), "mean must have shape"),
    ],
)
def test_from_parameters_refuses_what_is_no_model(arguments, message):
    with pytest.raises(ValueError, match=message):
        ls.FactorAnalysis.from_parameters(*arguments)


@pytest.mark.parametrize("method", ["get_covariance", "get_precision"])
def test_a_square_matrix_beyond_memory_is_refused(method):
    with pytest.raises(MemoryError, match="2,000,000 x 2,000,000 matrix needs 32,000 GB"):
        getattr(random_model(2_000_000, 1), method)()


def test_drawn_noise_is_normal_and_independent_from_block_to_block():
    values = ls.FactorAnalysis.from_parameters([[0.0]], [1.0]).sample(2**19)[:, 0]
    assert stats.kstest(values, "norm").pvalue > 0.01
    assert 4.2 < np.abs(values).max() < 6
    lagged = np.fft.irfft(np.abs(np.fft.rfft(values)) ** 2)[1:] / len(values)
    assert np.abs(lagged).max() < 6 / np.sqrt(len(values))
