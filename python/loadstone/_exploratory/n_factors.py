"""How many factors: four criteria, and one recommendation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh_tridiagonal

from loadstone._common.checks import Floats, check_count, require_memory, seed_from
from loadstone._common.messages import HeywoodWarning, IdentificationWarning, silencing
from loadstone._data.moments import Moments
from loadstone._data.opening import open_table
from loadstone._data.table import Table
from loadstone._estimator.base import fitted_of, value_of
from loadstone._models.factor.analysis import FactorAnalysis
from loadstone._models.factor.methods import indices_against
from loadstone._models.factor.solver import count_factors
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_DENSE_FEATURES = 256
_MOST_TESTED_FEATURES = 2048
_CRITERIA = ("parallel", "map", "bic", "held_out")


@dataclass(frozen=True, repr=False, eq=False)
class Suggestion:
    """What `suggest_n_factors` found.

    `table` has each criterion's number, or why it has none. `curves` has its values.
    """

    n_factors: int
    reason: str
    table: "DataFrame"
    curves: "DataFrame"
    seed: int
    n_draws: int

    def __repr__(self) -> str:
        return f"Suggested: {self.n_factors}. {self.reason}\n\n{self.table.to_string()}"


def suggest_n_factors(
    X: ArrayLike | Moments,
    sample_weight: ArrayLike | None = None,
    *,
    n_draws: int = 100,
    random_state: Any = 0,
) -> Suggestion:
    """Parallel analysis, Velicer's MAP, the choice of `FactorAnalysis` and held-out likelihood.

    It recommends the choice of `FactorAnalysis`, which the table calls "bic". If the chi-square
    test rejects that model or does not hold, it recommends the number of parallel analysis, unless
    that is 0 or includes factors that only outlying rows or coarse columns give. The number is 0 if
    the data support no factor.

    Parallel analysis takes `n_draws` sets of noise. `random_state` seeds those, and the rows that
    are held out. `sample_weight` is as for any `fit`.
    """
    import pandas as pd

    check_count("n_draws", n_draws, least=10)
    seed = seed_from(random_state)
    generator = np.random.default_rng(seed)
    table = None if isinstance(X, Moments) else open_table(X, sample_weight, sparse=False)
    # What is wrong with the data matters here; what is wrong with one model does not.
    with silencing(HeywoodWarning, IdentificationWarning):
        best = FactorAnalysis(random_state=seed % 2**62).fit(X, sample_weight=sample_weight)
    with silencing(UserWarning):
        study = _Study(best, table)
        study.parallel(n_draws, generator)
        study.average_partial()
        study.bic()
        study.held_out(generator)
        n_factors, reason = study.recommend()
    summary = pd.DataFrame(
        {
            "n_factors": pd.array([study.numbers.get(name) for name in _CRITERIA], "Int64"),
            "withheld": [study.withheld.get(name, "") for name in _CRITERIA],
        },
        index=_CRITERIA,
    )
    curves = pd.DataFrame(
        {
            name: pd.Series(values, range(1, len(values) + 1))
            for name, values in study.curves.items()
        }
    )
    return Suggestion(n_factors, reason, summary, curves.rename_axis("n_factors"), seed, n_draws)


class _Study:
    def __init__(self, best: FactorAnalysis, table: Table | None) -> None:
        self.best, self.table, self.value = best, table, value_of(best)
        self.moments = self.value.moments
        self.n, self.p = fitted_of(best).record.all_weights.rows, int(self.value.varying.sum())
        self.holes = table is not None and self.moments is None and table.has_holes()
        widest = min(_MOST_DENSE_FEATURES if self.holes else _MOST_TESTED_FEATURES, self.n - 1)
        if table is not None and self.moments is None and best.n_features_in_ <= widest:
            self.moments = Moments.from_data(table.cells, table.weights)
        self.values = self.vectors = None
        if self.moments:
            varying = best.noise_variance_ > 0
            values, vectors = np.linalg.eigh(self.moments.correlation[np.ix_(varying, varying)])
            self.values, self.vectors = values[::-1], vectors[:, ::-1]
        identified = int((2 * self.p + 1 - np.sqrt(8 * self.p + 1)) / 2)
        self.most = max(
            best.n_components_, min(best.n_components_ + 4, identified, int(self.n) // 3)
        )
        self.numbers: dict[str, int] = {}
        self.withheld: dict[str, str] = {}
        self.curves: dict[str, Floats] = {}

    def parallel(self, n_draws: int, generator: np.random.Generator) -> None:
        """The leading eigenvalues that exceed the 95th percentile of those of noise."""
        if self.values is None and self.holes:
            self.withheld["parallel"] = "too many features to complete the correlations"
            return
        rank = max(min(self.p, int(self.n) - 1), 1)
        efficiency = self.moments.efficiency if self.moments else 1
        count = self.most if self.values is None else max(self.most, 50)
        while True:
            values = self._leading_eigenvalues(min(count, rank))
            n = max(round(self.n * efficiency), len(values) + 1)
            draws = _noise_eigenvalues(n, self.p, len(values), n_draws, generator)
            noise = np.quantile(draws, 0.95, axis=0)
            if count >= rank or (values <= noise).any():
                break
            count *= 2
        self.curves["eigenvalue"], self.curves["noise_eigenvalue"] = values, noise
        self.numbers["parallel"] = int(np.cumprod(values > noise).sum())

    def _leading_eigenvalues(self, count: int) -> Floats:
        if self.values is not None:
            return self.values[:count]
        assert self.table is not None
        return core.leading_eigenvalues(self.table.cells, self.table.weights, count, 8)[:count]

    def average_partial(self) -> None:
        """The number of components that leaves the smallest partial correlations."""
        if self.values is None or self.vectors is None or self.values[-1] < 1e-10 or self.p < 3:
            self.withheld["map"] = "it needs the whole correlation matrix, of full rank"
            return
        axes = self.vectors * np.sqrt(self.values)
        rest = axes @ axes.T
        averages: list[float] = []
        for axis in axes.T[:-1]:
            if len(averages) >= max(2 * self.most, 20) and 2 * np.argmin(averages) < len(averages):
                break
            precisions = 1 / np.maximum(np.diag(rest), 1e-12)
            averages.append(
                (precisions @ np.square(rest) @ precisions - self.p) / (self.p * (self.p - 1))
            )
            rest -= np.outer(axis, axis)
        self.curves["map"], self.numbers["map"] = np.array(averages[1:]), int(np.argmin(averages))

    def bic(self) -> None:
        self.numbers["bic"] = (
            self.best.n_components_ if self.value.extraction.beats_independence else 0
        )
        if self.value.moments and self.value.moments.kind == "complete" and self.p <= 64:
            fits = [
                FactorAnalysis(q, n_init=1).fit(self.value.moments) for q in range(1, self.most + 1)
            ]
            fits[self.best.n_components_ - 1] = self.best
            self.curves["bic"] = np.array(
                [np.log(self.n) * value_of(fit).n_parameters - 2 * fit.loglike_[-1] for fit in fits]
            )

    def held_out(self, generator: np.random.Generator) -> None:
        """The likelihood per row of a random fifth of the rows, fitted on the rest."""
        if self.table is None or self.table.n_rows < 20:
            self.withheld["held_out"] = "it needs rows, at least 20"
            return
        cells = self.table.cells
        weights = self.table.row_weights()
        rows = np.sort(generator.permutation(len(cells))[: min(len(cells) // 5, 20_000)])
        training = weights.copy()
        training[rows] = 0
        try:
            models = self._fit_every_number(cells, training)
            held = cells[rows]
            scores = np.array([model.score(held, sample_weight=weights[rows]) for model in models])
        except ValueError as error:
            self.withheld["held_out"] = f"after the split: {error}"
            return
        self.curves["held_out"], self.numbers["held_out"] = scores[1:], int(np.argmax(scores))

    def _fit_every_number(self, cells: Floats, weights: Floats) -> list[FactorAnalysis]:
        """From none on. Where fits are dear, they are the leading factors of the largest."""
        refits = self.p <= 64
        largest = FactorAnalysis(
            self.most, n_init=1, max_iter=100 if self.p <= 256 else 5, tol=1e-4
        )
        largest.fit(cells, sample_weight=weights)
        models = []
        for q in range(self.most + 1):
            if refits and q > 0:
                model, moments = FactorAnalysis(q, n_init=1, tol=1e-5), value_of(largest).moments
                models.append(model.fit(moments) if moments else model.fit(cells, None, weights))
                continue
            kept, dropped = np.split(largest.components_, [q])
            noise = largest.noise_variance_ + np.square(dropped).sum(axis=0)
            models.append(
                FactorAnalysis.from_parameters(kept if q else 0 * dropped[:1], noise, largest.mean_)
            )
        return models

    def recommend(self) -> tuple[int, str]:
        indices: dict[str, float] = {}
        if self.value.moments:
            indices = self.best.fit_indices_
        elif self.moments:
            indices = indices_against(self.value, self.moments, self.best.loglike_[-1])
        chosen, parallel = self.numbers["bic"], self.numbers.get("parallel", 0)
        # With no more rows than features there is no test, and little danger of minor factors.
        testable = self.moments is not None and self.n > self.p
        p_value = indices.get("pvalue_bartlett", indices.get("pvalue"))
        upheld = not testable or (p_value is not None and p_value >= 0.001)
        if parallel == chosen:
            return chosen, "FactorAnalysis and parallel analysis agree."
        counts = f"FactorAnalysis takes {chosen}, and parallel analysis finds {parallel}."
        if upheld or parallel == 0:
            return chosen, f"{counts} The first is right more often."
        if parallel > chosen and self._set_factors_aside():
            return chosen, f"{counts} The others come from outlying rows or coarse columns."
        verdict = "does not hold for these data" if p_value is None else "rejects the first"
        return parallel, f"{counts} The chi-square test {verdict}."

    def _set_factors_aside(self) -> bool:
        """Whether the rows give fewer factors than their correlations alone."""
        if self.table is None or self.moments is None:
            return False
        count, supported, _ = count_factors(self.moments, self.best.random_state)
        return count * supported > self.numbers["bic"]


def _noise_eigenvalues(
    n: int, p: int, count: int, n_draws: int, generator: np.random.Generator
) -> Floats:
    """Of correlations among n independent normal rows, drawn without drawing the rows."""
    rank, larger = min(n - 1, p), max(n - 1, p)
    require_memory(n_draws * count, "Parallel analysis", "Lower n_draws.")
    draws = np.empty((n_draws, count))
    for draw in draws:
        if p <= _MOST_DENSE_FEATURES:
            # Bartlett's triangular factor of a Wishart matrix.
            root = np.tril(generator.standard_normal((p, rank)))
            np.fill_diagonal(root, np.sqrt(generator.chisquare(n - 1 - np.arange(rank))))
            root /= np.linalg.norm(root, axis=1, keepdims=True)
            draw[:] = np.linalg.eigvalsh(root.T @ root)[::-1][:count]
        else:
            # Its bidiagonal form, whose corner fixes the leading eigenvalues. At this size those of
            # correlations and covariances hardly differ.
            steps = np.arange(min(rank, 200 + 5 * count))
            main = generator.chisquare(larger - steps)
            below = generator.chisquare(rank - 1 - steps[:-1])
            values = eigvalsh_tridiagonal(
                main + np.r_[0, below], np.sqrt(main[:-1] * below), lapack_driver="sterf"
            )
            draw[:] = values[::-1][:count] / (n - 1)
    return draws
