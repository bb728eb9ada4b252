"""What the models with a density share: likelihoods, imputation and callbacks."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import CallbackSupportMixin

from loadstone._common.checks import (
    Floats,
    check_count,
    require_memory,
    require_positive_noise,
    seed_from,
)
from loadstone._data.frames import labelled_like
from loadstone._data.opening import Chunks, Rows
from loadstone._data.table import Table
from loadstone._estimator.base import Estimator
from loadstone._models import imputation
from loadstone._models.imputation import MixtureParameters

# The core calls it after each iteration, with a function that gives the present parameters.
# It returns whether to stop.
Monitor = Callable[[Callable[[], Any]], bool]


class LatentModel(Estimator):
    """A density with latent variables."""

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-likelihood of each row, of shape (n,)."""
        table = self._read(X)
        values = table.result()
        self._score(table, log_density=values)
        return values

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood of the rows."""
        every_row = X._with_padding() if isinstance(X, Chunks) else X
        total, _, weight = self._total_log_likelihood(self._open(every_row, sample_weight))
        return total / weight

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on X. Lower is better."""
        total, _, _ = self._total_log_likelihood(self._open(X, sample_weight))
        return -2 * total + 2 * self._n_parameters()

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        total, n, _ = self._total_log_likelihood(self._open(X, sample_weight))
        return -2 * total + float(np.log(n)) * self._n_parameters()

    def impute(self, X: ArrayLike, return_std: bool = False) -> Any:
        """X with each missing cell replaced by its mean, given the observed cells of its row.

        With `return_std`, also the standard deviations, which are zero for observed cells. A data
        frame gives data frames with its labels.
        """
        means, deviations = imputation.impute(self._read(X), self._as_mixture(), return_std)
        if deviations is None:
            return labelled_like(X, means)
        return labelled_like(X, means), labelled_like(X, deviations)

    def sample_imputations(
        self, X: ArrayLike, n_draws: int = 5, random_state: Any = None
    ) -> list[Any]:
        """Copies of X whose missing cells are drawn, given the observed ones."""
        table = self._read(X)
        if table.is_sparse:
            raise TypeError("Draws need dense rows. Pass X.toarray(), a part at a time.")
        check_count("n_draws", n_draws)
        generator = self._generator(n_draws * table.n_rows, random_state)
        if random_state is None:
            # Models that share a seed, such as bootstrap refits, must not share their noise.
            fingerprint = zlib.crc32(b"".join(own.tobytes() for own in self._as_mixture()[2:4]))
            generator = np.random.default_rng([int(generator.integers(2**62)), fingerprint])
        draws = imputation.draw(table, self._as_mixture(), n_draws, generator)
        return [labelled_like(X, cells) for cells in draws]

    def denoise(self, X: ArrayLike) -> Any:
        """The expected signal, mean + L f, in every cell, whether observed or missing."""
        return labelled_like(X, imputation.signal(self._read(X), self._as_mixture()))

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in self.__dict__

    def _score(self, table: Table, **outputs: Floats) -> None:
        """Has the core fill the named arrays."""
        raise NotImplementedError

    def _n_parameters(self) -> int:
        raise NotImplementedError

    def _as_mixture(self) -> MixtureParameters:
        raise NotImplementedError

    def _check_saved(self) -> None:
        require_positive_noise(self.noise_variance_, self.components_)

    def _total_log_likelihood(self, rows: Rows) -> tuple[float, float, float]:
        """Also returns the weight of the rows with an observed cell, and that of all rows."""
        return tuple(rows.weighted_total(self._sum_log_likelihood).tolist())

    def _sum_log_likelihood(self, table: Table) -> Floats:
        values = np.empty(table.n_rows)
        self._score(self._prepared(table), log_density=values)
        # A blank row has density 1.
        blank = table.blank_among(np.flatnonzero((values < 1e-9) & (values > -1e-9)))
        if table.weights is not None:
            values *= table.weights
        unseen, weight = table.taking(blank).total_weight(), table.total_weight()
        return np.array([values.sum(), weight - unseen, weight])

    def _generator(self, n_samples: int, random_state: Any) -> np.random.Generator:
        """For drawing this many rows."""
        self._require_fit()
        check_count("n_samples", n_samples)
        cells = 2.0 * n_samples * self.n_features_in_
        require_memory(cells, f"A sample of {n_samples:,} rows", "Draw it in parts.")
        return self._seeded(random_state)

    def _seeded(self, random_state: Any) -> np.random.Generator:
        """The seed defaults to the model's."""
        return np.random.default_rng(
            seed_from(self.random_state if random_state is None else random_state)
        )


class Iterated(CallbackSupportMixin, LatentModel):
    """Its fit reports each iteration to scikit-learn's callbacks."""

    def _set_parameters(self, parameters: Any) -> None:
        """Sets all that scoring needs, from the core's tuple."""
        raise NotImplementedError

    def _resumes(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    @contextmanager
    def _fitting(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Self, Monitor | None]]:
        """As `_drafting`, with the monitor to give the core."""
        context = self._init_callback_context(max_subtasks=None)
        task = {"X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
        draft = self._draft()

        def monitor(parameters: Callable[[], Any]) -> bool:
            def attributes() -> dict[str, Any]:
                present = draft._draft()
                present._set_parameters(parameters())
                return present.__dict__

            iteration = context.subcontext(task_name="iteration")
            iteration.call_on_fit_task_begin(estimator=self, **task)
            return bool(
                iteration.call_on_fit_task_end(
                    estimator=self, reconstruction_attributes=attributes, **task
                )
            )

        context.call_on_fit_task_begin(estimator=self, **task)
        yield draft, monitor if getattr(self, "_skl_callbacks", None) else None
        context.call_on_fit_task_end(
            estimator=self, reconstruction_attributes=draft.__dict__, **task
        )
        self.__dict__ = draft.__dict__
