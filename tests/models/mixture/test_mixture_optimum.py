"""A default fit finds the clusters, and survives data that break other mixtures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import loadstone as ls
from datasets import named, random_mixture, real, simulate
from models.mixture import reference
from workloads import clusters, patches

Mixture = ls.MixtureOfFactorAnalyzers
unfinished = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(("spread", "gap"), [(1, 0.15), (0, 0.3)])
def test_every_seed_gets_near_the_true_likelihood(spread, gap):
    X, truth = clusters(spread=spread)
    loadings = truth["loadings"].transpose(0, 2, 1)
    true = Mixture.from_parameters(truth["weights"], truth["means"], loadings, truth["noise"])
    for seed in range(5):
        model = Mixture(16, 8, random_state=seed).fit(X[:100_000])
        assert model.score(X[100_000:]) > true.score(X[100_000:]) - gap


@pytest.mark.parametrize("spread", [0, 1])
def test_clusters_of_a_thousandth_of_the_rows_are_found(spread):
    truth = random_mixture(12, 96, 4, spread, weights=np.geomspace(1, 300, 12))
    X, labels = truth.sample(80_000)
    predicted = Mixture(12, 4).fit_predict(X)
    assert len({np.bincount(predicted[labels == k]).argmax() for k in range(12)}) == 12


def test_moves_beat_plain_em():
    truth = random_mixture(10, 30, 3)
    X = truth.sample(4000)[0]
    with_moves, without = (
        [Mixture(10, 3, moves=moves, random_state=seed).fit(X).score(X) for seed in range(4)]
        for moves in (True, False)
    )
    assert min(with_moves) > truth.score(X) > min(without)


@unfinished
@pytest.mark.parametrize("noise", ["diagonal", "shared", "isotropic"])
@pytest.mark.parametrize("degrees", [None, "fit"])
@pytest.mark.parametrize("seed", range(3))
def test_exact_em_never_lowers_the_objective(noise, degrees, seed):
    X = np.round(random_mixture(3, 8, 2, degrees=5, seed=seed).sample(300)[0])
    model = Mixture(5, 2, noise=noise, degrees_of_freedom=degrees, tol=0, max_iter=40).fit(X)
    assert model.n_iter_ == 40
    assert np.diff(model.lower_bounds_).min() > -1e-12


@unfinished
def test_pruned_steps_raise_a_lower_bound_and_the_result_is_exact():
    X = patches(6000, side=6)
    start = Mixture(30, 2, max_iter=1, moves=False).fit(X)
    model = start.set_params(pruning=True, warm_start=True, tol=0, max_iter=1)
    before = model.lower_bound_
    model.set_params(max_iter=25).fit(X)
    assert model.lower_bounds_[0] > before
    assert np.diff(model.lower_bounds_).min() > 0
    assert_allclose(model.loglike_[-1], reference.log_density(reference.of(model), X).sum(), 1e-10)


@pytest.mark.parametrize("spread", [0.1, 2], ids=["overlapping", "apart"])
def test_pruning_by_default_costs_no_likelihood(spread):
    drawn = random_mixture(16, 24, 1, spread)
    truth = drawn.weights_, drawn.means_, 0.2 * drawn.components_, drawn.noise_variance_**0.3
    X = Mixture.from_parameters(*truth).sample(6000)[0]
    scores = [
        Mixture.from_parameters(*truth)
        .set_params(pruning=pruning, warm_start=True, tol=1e-3)
        .fit(X)
        .score(X)
        for pruning in ("auto", False)
    ]
    assert_allclose(*scores, rtol=0, atol=1e-3)


@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")
@pytest.mark.parametrize(("name", "q"), [("wine", 3), ("breast_cancer", 5), ("bfi", 5)])
def test_one_component_without_the_prior_is_factor_analysis(name, q):
    X = real(name)
    model, expected = Mixture(1, q, noise_prior=0).fit(X), ls.FactorAnalysis(q).fit(X)
    assert model.converged_
    assert_allclose(model.score(X), expected.score(X), rtol=0, atol=1e-7)


def test_isotropic_noise_on_one_component_is_probabilistic_pca():
    X = simulate(500, 10, 2)
    model = Mixture(1, 2, noise="isotropic", noise_prior=0, tol=1e-10).fit(X)
    assert_allclose(
        model.noise_variance_, np.linalg.eigvalsh(np.cov(X.T, ddof=0))[:-2].mean(), 1e-5
    )


@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
@pytest.mark.parametrize("seed", range(3))
def test_on_dequantised_digits_the_prior_does_as_well_as_a_floor_of_one_percent(seed):
    rng = np.random.default_rng(seed)
    digits = rng.permutation(load_digits().data)
    train, test = np.split(digits + rng.uniform(size=digits.shape), [1400])
    model = Mixture(10, 4).fit(train)

    varying = train.std(axis=0) > 0
    floor, rows = 0.01 * train.var(axis=0)[varying], train[:, varying]
    floored = reference.of(Mixture(10, 4).fit(rows))
    for _ in range(30):
        floored = reference.em_step(floored, rows, np.ones(len(rows)), "diagonal")
        for _, _, noise in floored.components:
            np.maximum(noise, floor, out=noise)
    assert model.score(test) > reference.log_density(floored, test[:, varying]).mean()


@pytest.mark.parametrize("degrees", [4, "fit"])
def test_heavy_tails_recover_loadings_that_outliers_spoil(degrees):
    truth, rng = random_mixture(1, 20, 3), np.random.default_rng(0)
    X = truth.sample(2000)[0]
    X[:100] = 5 * rng.normal(size=(100, 3)) @ rng.normal(0, 5, (3, 20)) + rng.normal(
        0, 5, (100, 20)
    )
    robust, gaussian = (Mixture(1, 3, degrees_of_freedom=d).fit(X) for d in (degrees, None))
    assert subspace_angles(robust.components_[0].T, truth.components_[0].T).max() < 0.1
    assert subspace_angles(gaussian.components_[0].T, truth.components_[0].T).max() > 0.7


def test_degrees_of_freedom_are_recovered():
    truth = random_mixture(2, 15, 2, spread=3, degrees=[3, 12])
    model = Mixture(2, 2, degrees_of_freedom="fit").fit(truth.sample(20_000)[0])
    assert_allclose(np.sort(model.degrees_of_freedom_), [3, 12], rtol=0.1)


@pytest.mark.parametrize("count", [3, 14])
def test_units_and_offsets_do_not_change_the_labels(count):
    X = random_mixture(count, 24, 2, spread=0.3).sample(2500)[0]
    moved = X * np.geomspace(1e-6, 1e6, 24) + np.geomspace(1e-3, 1e9, 24)
    assert_array_equal(Mixture(count, 2).fit_predict(moved), Mixture(count, 2).fit_predict(X))


@pytest.mark.parametrize("pruning", [False, True])
def test_from_a_fixed_start_weights_are_shuffled_repeated_rows(pruning):
    X, rng = random_mixture(3, 8, 2, spread=3).sample(300)[0], np.random.default_rng(0)
    counts = rng.integers(0, 4, len(X))
    weighted, repeated = (
        random_mixture(3, 8, 2, spread=3).set_params(warm_start=True, pruning=pruning) for _ in "ab"
    )
    weighted.fit(X, sample_weight=counts)
    repeated.fit(rng.permutation(X.repeat(counts, axis=0)))
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


def test_weights_that_sum_to_one_do_not_strengthen_the_prior():
    X = random_mixture(3, 8, 2, spread=3).sample(300)[0]
    scaled, plain = (Mixture(3, 2, tol=1e-4).fit(X, sample_weight=w) for w in (1 / 300, None))
    assert_allclose(scaled.noise_variance_, plain.noise_variance_, rtol=1e-6)


def test_a_component_that_loses_its_rows_is_put_to_use():
    truth = random_mixture(3, 8, 1, spread=3)
    X = truth.sample(600)[0]
    means = np.r_[truth.means_[:2], np.full((1, 8), 1e4)]
    model = Mixture.from_parameters(truth.weights_, means, truth.components_, truth.noise_variance_)
    assert model.set_params(warm_start=True).fit(X).score(X) > truth.score(X)


def test_the_same_seed_gives_the_same_bits_and_threads_the_same_likelihood():
    X = random_mixture(14, 40, 2).sample(20_000)[0]
    assert_array_equal(Mixture(14, 2).fit(X).components_, Mixture(14, 2).fit(X).components_)
    plain = Mixture(14, 2, moves=False, pruning=False, tol=1e-3)
    with threadpool_limits(1):
        alone = plain.fit(X).score(X)
    assert_allclose(plain.fit(X).score(X), alone, rtol=0, atol=1e-9)


def test_an_unfinished_fit_says_so():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert not Mixture(4, 1, max_iter=1, tol=1e-9).fit(real("wine")).converged_


def test_warm_start_refuses_another_size():
    model = Mixture(2, 1, warm_start=True).fit(real("wine"))
    with pytest.raises(ValueError, match="warm_start needs"):
        model.set_params(n_factors=2).fit(real("wine"))


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_selection_finds_the_true_size(criterion):
    X = named(random_mixture(3, 12, 2).sample(3000)[0])
    chosen = ls.select_mixture(X, [1, 2, 3, 5], range(5), criterion=criterion)
    assert (chosen.n_components, chosen.n_factors) == (3, 2)
    assert len(chosen.table) == 20
    assert list(chosen.table.loc[0, ["n_components", "n_factors"]]) == [3, 2]
    assert_allclose(chosen.model.loglike_[-1], chosen.model.score(X) * len(X))
    if criterion == "bic":
        assert_allclose(chosen.table.bic.min(), chosen.model.bic(X))


def test_no_component_is_spent_on_learning_a_few_patches_by_heart():
    X = patches(12_000)
    assert Mixture(40, 5).fit(X).weights_.min() * len(X) > 8


def test_a_tiny_distant_cluster_keeps_its_component():
    X, labels = random_mixture(2, 10, 2, spread=3).sample(300)
    X[:3] += 1000 * np.random.default_rng(0).normal(size=10)
    labels[:3] = 2
    assert adjusted_rand_score(labels, Mixture(3, 2).fit_predict(X)) == 1


def three_blobs():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 900)
    return rng.normal(size=(900, 6)) + 6 * rng.normal(size=(3, 6))[labels], labels


@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
@pytest.mark.parametrize("columns", [slice(None), 0], ids=["row", "cell"])
@pytest.mark.parametrize("value", [1e9, 2**31 - 1])
def test_a_sentinel_value_costs_one_component_and_no_more(value, columns):
    X, labels = three_blobs()
    X[0, columns] = value
    model = Mixture(4, 0).fit(X)
    assert adjusted_rand_score(labels[1:], model.predict(X[1:])) == 1
    assert_allclose(model.noise_variance_[model.predict(X[1:])], 1, rtol=0.3)


@pytest.mark.parametrize("size", [1e3, 1e5])
def test_heavy_tails_find_clusters_beside_gross_outliers(size):
    X, labels = three_blobs()
    X[:10] = size * np.random.default_rng(1).normal(size=(10, 6))
    model = Mixture(3, 1, degrees_of_freedom=4).fit(X)
    assert adjusted_rand_score(labels[10:], model.predict(X[10:])) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_shared_noise_survives_half_the_rows_identical():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(30, 20))
        X[:15] = 1e6
        model = Mixture(4, 2, noise="shared").fit(X, sample_weight=rng.uniform(0.1, 9, 30))
        assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize("noise", ["shared", "isotropic"])
def test_a_warm_start_may_change_the_kind_of_noise(noise):
    X = three_blobs()[0] * np.geomspace(1, 3, 6)
    model = Mixture(3, 1).fit(X).set_params(warm_start=True, noise=noise).fit(X)
    assert_allclose(model.score(X), Mixture(3, 1, noise=noise).fit(X).score(X), atol=0.01)


def test_unequal_overlapping_clusters_are_followed_to_the_maximum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 5))
    X[:5000, 0] += 3
    default, tight = (Mixture(2, 0, tol=tol).fit(X) for tol in ("auto", 1e-7))
    assert_allclose(tight.weights_.min(), 0.1, atol=0.01)
    assert default.score(X) > tight.score(X) - 2e-4  # the forecast is held to 1e-4


def test_rows_that_the_factors_fit_exactly_do_not_switch_the_prior_off():
    X = np.random.default_rng(0).normal(size=(200, 30))
    assert Mixture(1, 9).fit(X[:10]).score(X[10:]) > -150


def test_a_small_tight_cluster_stays_tight():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(1000, 5)), 5 + 1e-3 * rng.normal(size=(50, 5))])
    assert np.sqrt(Mixture(2, 0).fit(X).noise_variance_.min(axis=0)).max() < 2e-3


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_selection_goes_only_by_the_ratios_of_sampling_weights(criterion):
    X, weights = three_blobs()[0].round(), np.random.default_rng(0).uniform(1, 3, 900)
    small, large = (
        ls.select_mixture(X, [1, 3], [0], criterion=criterion, sample_weight=scale * weights).table
        for scale in (1e-4, 100)
    )
    assert_allclose(small.astype(float), large.astype(float), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_tight_cluster_inside_a_broad_one_is_found(seed):
    rng = np.random.default_rng(seed)

    def cluster(n):
        return rng.normal(size=(n, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(n, 12))

    X = np.vstack([cluster(600), cluster(600) + 10, 0.15 * cluster(60) + 0.5 * rng.normal(size=12)])
    labels = ls.MixtureOfFactorAnalyzers(3, 2).fit_predict(rng.permutation(X))
    assert sorted(np.bincount(labels)) == [60, 600, 600]


def test_large_full_covariances_find_clusters_that_mislead_k_means():
    X, truth = clusters(4_000, 96, 5, 3, spread=0.5, seed=7)
    labels = ls.GaussianMixture(5).fit_predict(X)
    assert len(set(zip(labels, truth["labels"], strict=True))) == 5
