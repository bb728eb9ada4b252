"""Whether the pairs of columns that are seen together determine a factor model."""

from typing import Any

import numpy as np

from loadstone._common.messages import IdentificationWarning, name_columns, warn
from loadstone._data.moments import unpaired_columns

_MOST_LOADINGS = 2000  # the check takes their cube


def report_unlinked_columns(rows: Any, varying: Any, q: int) -> None:
    """For rows with holes, of a model that would be identified if they were complete."""
    p = int(varying.sum())
    if p * q > _MOST_LOADINGS or (p - q) ** 2 < p + q:
        return
    unpaired = unpaired_columns(rows) & varying & varying[:, None]
    if unpaired.any() and not _is_identified(~unpaired[np.ix_(varying, varying)], q):
        pair = name_columns(rows.names, np.argwhere(unpaired)[0].tolist())
        warn(
            f"The model is not identified: too many pairs are never observed together, such as "
            f"{pair}, so other loadings fit as well. Use fewer factors, or add rows that show "
            "such pairs.",
            IdentificationWarning,
        )


def _is_identified(seen: Any, q: int) -> bool:
    """Whether only rotations of generic loadings leave the seen covariances as they are."""
    p = len(seen)
    seen, loadings = seen & ~np.eye(p, dtype=bool), np.random.default_rng(0).normal(size=(p, q))
    # J'J, for the derivatives J of the covariances l_i . l_j by the loadings.
    squares = np.einsum("ij,jk,il->ikjl", seen, loadings, loadings)
    squares[range(p), :, range(p), :] = np.einsum("ij,jk,jl->ikl", seen, loadings, loadings)
    values = np.linalg.eigvalsh(squares.reshape(p * q, -1))
    return int(np.count_nonzero(values < 1e-12 * values[-1])) <= q * (q - 1) // 2
