"""The native mixture against the NumPy reference and against formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest, multivariate_t
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import loadstone as ls
from datasets import DTYPES, as_dtype, layouts, random_mixture
from internals import prior_variances
from models.factor import reference as factor
from models.mixture import reference

Mixture = ls.MixtureOfFactorAnalyzers


def one_step(model, X, weights=None):
    with pytest.warns(ConvergenceWarning):
        model.set_params(warm_start=True, max_iter=1, tol=0).fit(X, sample_weight=weights)


def assert_em_follows_reference(model, X, weights=None, steps=3):
    expected, rows = reference.of(model), X.astype(float)
    counts = np.ones(len(X)) if weights is None else weights
    for _ in range(steps):
        one_step(model, X, weights)
        squares = model.noise_prior * prior_variances(model)
        fits_degrees = model.degrees_of_freedom == "fit"
        blur = reference.blur_of(model, rows)
        expected = reference.em_step(
            expected, rows, counts, model.noise, squares, fits_degrees, blur
        )
        assert_allclose(model.weights_, expected.weights, rtol=1e-8)
        assert_allclose(model.degrees_of_freedom_, expected.degrees, rtol=1e-8)
        for ours, theirs in zip(reference.of(model).components, expected.components, strict=True):
            assert_allclose(ours[0], theirs[0], atol=1e-8)
            assert_allclose(ours[2], theirs[2], rtol=1e-8)
            assert_allclose(factor.covariance(ours), factor.covariance(theirs), 1e-8, 1e-8)

        total = counts @ reference.log_density(expected, rows)
        penalties = [np.sum(squares / component[2]) / 2 for component in expected.components]
        penalty = penalties[0] if model.noise == "shared" else sum(penalties)
        assert_allclose(model.loglike_, [total], rtol=1e-10)
        blurred = counts @ reference.log_density(expected, rows, blur)
        assert_allclose(model.lower_bound_, (blurred - penalty) / counts.sum(), rtol=1e-10)


@pytest.mark.parametrize("noise", ["diagonal", "shared", "isotropic"])
@pytest.mark.parametrize("degrees", [None, 5, "fit"])
@pytest.mark.parametrize("prior", [0, 2])
@pytest.mark.parametrize(("p", "q"), [(3, 0), (7, 2), (45, 6)])
def test_em_equals_the_reference(noise, degrees, prior, p, q):
    X = random_mixture(3, p, q, degrees=6).sample(500)[0]
    model = random_mixture(3, p, q, degrees=degrees and 5)
    model.set_params(noise=noise, noise_prior=prior, degrees_of_freedom=degrees)
    assert_em_follows_reference(model, X, np.random.default_rng(0).integers(0, 4, len(X)) * 2.0)


@pytest.mark.parametrize("noise", ["diagonal", "shared", "isotropic"])
@pytest.mark.parametrize("degrees", [None, 5, "fit"])
@pytest.mark.parametrize(("p", "q"), [(3, 0), (7, 2), (45, 6)])
def test_em_on_tied_values_equals_the_reference(noise, degrees, p, q):
    X = random_mixture(3, p, q, degrees=6).sample(500)[0]
    X[:, ::3], X[:, 1::3] = X[:, ::3].round(), X[:, 1::3].clip(-1, 2)
    model = random_mixture(3, p, q, degrees=degrees and 5)
    model.set_params(noise=noise, degrees_of_freedom=degrees)
    assert_em_follows_reference(model, X, np.random.default_rng(0).integers(0, 4, len(X)))
    assert reference.blur_of(model, X)[:, :2].any(axis=0).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_step_and_the_scores_equal_the_reference_for_every_dtype_and_layout(dtype):
    cells = as_dtype(random_mixture(2, 13, 2).sample(211)[0], dtype)
    for X in layouts(cells).values():
        drawn = random_mixture(2, 13, 2)
        noise = drawn.noise_variance_ * 9 * cells.astype(float).var(axis=0)
        model = ls.MixtureOfFactorAnalyzers.from_parameters(
            drawn.weights_, cells[:2].astype(float), drawn.components_, noise
        )
        assert_em_follows_reference(model, X, steps=1)
        expected = reference.log_density(reference.of(model), cells.astype(float))
        assert_allclose(model.score_samples(X), expected, 1e-6 if dtype in ("f2", "f4") else 1e-10)


@pytest.mark.parametrize("degrees", [None, 3])
@pytest.mark.parametrize(("count", "q"), [(1, 1), (4, 0), (5, 3), (30, 7)])
def test_every_output_equals_the_reference(count, q, degrees):
    model = random_mixture(count, 12, q, spread=0.3, degrees=degrees)
    X, expected = model.sample(101)[0], reference.of(model)
    shares = reference.responsibilities(expected, X)
    factors = np.stack([factor.posterior(c, X)[0] for c in expected.components], axis=1)
    labels = shares.argmax(axis=1)

    assert_allclose(model.score_samples(X), reference.log_density(expected, X), rtol=1e-11)
    assert_allclose(model.predict_proba(X), shares, atol=1e-12)
    assert_array_equal(model.predict(X), labels)
    assert_allclose(model.transform(X), (shares[..., None] * factors).reshape(101, -1), atol=1e-11)
    assert_array_equal(model.factor_scores(X)[0], labels)
    assert_allclose(model.factor_scores(X)[1], factors[np.arange(101), labels], atol=1e-11)


def test_means_far_apart_cost_no_digits():
    model = random_mixture(3, 9, 2, spread=1e6)
    X = model.sample(60)[0]
    assert_allclose(
        model.score_samples(X), reference.log_density(reference.of(model), X), atol=1e-7
    )


def test_the_reference_t_density_is_scipys():
    model = random_mixture(1, 5, 2, degrees=4)
    X, [component] = model.sample(9)[0], reference.of(model).components
    expected = multivariate_t(component[0], factor.covariance(component), df=4).logpdf(X)
    assert_allclose(reference.log_density(reference.of(model), X), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_without_factors_it_is_scikit_learns_diagonal_mixture():
    X, start = random_mixture(3, 4, 0, seed=1).sample(400)[0], random_mixture(3, 4, 0)
    theirs = GaussianMixture(
        3,
        covariance_type="diag",
        reg_covar=0,
        tol=0,
        max_iter=5,
        weights_init=start.weights_,
        means_init=start.means_,
        precisions_init=1 / start.noise_variance_,
    ).fit(X)
    ours = start.set_params(noise_prior=0, tol=0, max_iter=5, warm_start=True).fit(X)
    assert_allclose(ours.noise_variance_, theirs.covariances_)
    assert_allclose([ours.aic(X), ours.bic(X)], [theirs.aic(X), theirs.bic(X)])


@pytest.mark.parametrize(
    ("settings", "free"),
    [({}, 2 + 3 * (6 + 11 + 6)), ({"noise": "shared"}, 2 + 3 * (6 + 11) + 6),
     ({"noise": "isotropic", "degrees_of_freedom": "fit"}, 2 + 3 * (6 + 11 + 1 + 1))],
)  # fmt: skip
def test_aic_counts_the_free_parameters(settings, free):
    X = random_mixture(3, 6, 2, spread=3).sample(300)[0]
    model = Mixture(3, 2, **settings).fit(X)
    assert_allclose(model.aic(X), 2 * free - 2 * 300 * model.score(X))


@pytest.mark.parametrize("degrees", [None, 4])
def test_samples_follow_the_model(degrees):
    model = random_mixture(2, 5, 2, degrees=degrees)
    X, labels = model.sample(40_000)
    assert_allclose(np.bincount(labels) / len(X), model.weights_, atol=0.01)
    for k, component in enumerate(reference.of(model).components):
        distances = factor.distance(component, X[labels == k])
        test = (
            kstest(distances / 5, "f", (5, degrees)) if degrees else kstest(distances, "chi2", (5,))
        )
        assert test.pvalue > 1e-3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [0.3, 0.3]}, "sum to 1; they sum to 0.6"),
        ({"weights": [1.5, -0.5]}, "non-negative"),
        ({"means": np.zeros((3, 4))}, "means must have shape"),
        ({"components": np.ones((2, 4, 1))}, "components must have shape"),
        ({"noise_variance": np.eye(2, 4)}, "must be positive"),
        ({"degrees_of_freedom": [3, 0]}, "degrees_of_freedom"),
    ],
)
def test_from_parameters_refuses_what_is_no_model(change, message):
    good = dict(
        weights=[0.5, 0.5],
        means=np.eye(2, 4),
        components=np.ones((2, 1, 4)),
        noise_variance=[1, 2, 3, 4],
    )
    assert Mixture.from_parameters(**good).noise == "shared"
    with pytest.raises(ValueError, match=message):
        Mixture.from_parameters(**good | change)
