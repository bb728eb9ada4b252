"""The canonical variates of several views, from their covariance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from loadstone._common.checks import Floats, require_at_most
from loadstone._data.moments import Moments
from loadstone._data.stream import Rows
from loadstone._models.multiview.views import Views, complete_rows, span_of_view, split, unit_scale
from loadstone._models.projection.axes import leading_eigenpairs
from loadstone._models.projection.faint import FAINT, projected_covariance

Eigenpairs = tuple[Floats, Floats]


@dataclass(frozen=True)
class Variates:
    """For scaled columns. Each list has an item for each view."""

    weights: list[Floats]  # which give variates of unit variance
    structures: list[Floats]  # the covariances of a view's columns with its variates
    slopes: Floats  # of the later views' columns on the first view's variates
    correlations: Floats
    ranks: list[int]
    spectrum: Floats  # of the whitened views; with two, it has all their canonical correlations


def canonical_variates(
    data: Views | Rows | Moments,
    moments: Moments,
    scale: Floats,
    sizes: list[int],
    ridge: float,
    count: int,
) -> Variates:
    """If a view has faint directions that are real, the views are whitened from their rows."""
    n, mean, covariance = moments.native()
    correlation, parts = covariance * scale * scale[:, None], split(sizes)
    eigenpairs = _within(correlation, parts)
    clear = sum(np.count_nonzero(values > FAINT * values[0]) for values, _ in eigenpairs)
    may_hide = not ridge and clear < min(int(np.count_nonzero(np.diag(covariance))), n - 1)
    rows = complete_rows(data, moments) if may_hide else None
    spans = [span_of_view(moments, part, rows) for part in parts] if rows else []
    if not rows or sum(len(span.lengths) for span in spans) <= clear:
        return _solve(correlation, parts, eigenpairs, ridge, count)

    whitened = projected_covariance(rows, mean, np.hstack([span.whitener for span in spans]))[0]
    inner = split([len(span.lengths) for span in spans])
    found = _solve(whitened, inner, _within(whitened, inner), 0, count)
    pairs = list(zip(spans, parts, strict=True))
    whiteners = [(span.whitener / scale[:, None])[part] for span, part in pairs]
    roots = [(span.root * scale[:, None])[part] for span, part in pairs]
    return replace(
        found,
        weights=list(map(np.dot, whiteners, found.weights)),
        structures=list(map(np.dot, roots, found.structures)),
        slopes=block_diag(*roots[1:]) @ found.slopes,
    )


def _within(correlation: Floats, parts: list[slice]) -> list[Eigenpairs]:
    return [leading_eigenpairs(correlation[part, part], part.stop - part.start) for part in parts]


def _solve(
    correlation: Floats, parts: list[slice], eigenpairs: list[Eigenpairs], ridge: float, count: int
) -> Variates:
    whiteners = []
    for values, vectors in eigenpairs:
        kept = values > 1e-11 * values[0]
        whiteners.append(vectors[:, kept] / np.sqrt((1 - ridge) * values[kept] + ridge))
    ranks = [whitener.shape[1] for whitener in whiteners]
    require_at_most(count, min(ranks), "dimension(s) that the smallest view spans")
    blocks = [
        [
            one.T @ correlation[a, b] @ other if i > j else np.zeros((one.shape[1], other.shape[1]))
            for j, (b, other) in enumerate(zip(parts, whiteners, strict=True))
        ]
        for i, (a, one) in enumerate(zip(parts, whiteners, strict=True))
    ]
    if len(parts) == 2:
        second, spectrum, first = np.linalg.svd(blocks[1][0], full_matrices=False)
        directions = [first[:count].T, second[:, :count]]
    else:
        spectrum, vectors = leading_eigenpairs(np.block(blocks), count)
        directions = [vectors[part] for part in split(ranks)]
    weights = [whitener @ axes for whitener, axes in zip(whiteners, directions, strict=True)]
    spreads = [
        np.sum(weight * (correlation[part, part] @ weight), axis=0)
        for part, weight in zip(parts, weights, strict=True)
    ]
    weights = [weight / unit_scale(spread) for weight, spread in zip(weights, spreads, strict=True)]
    images = [correlation[:, part] @ weight for part, weight in zip(parts, weights, strict=True)]
    among = sum((np.vstack(weights) * image).sum(axis=0) for image in images)
    correlations = np.clip((among - len(parts)) / (len(parts) * (len(parts) - 1)), -1, 1)
    structures = [image[part] for image, part in zip(images, parts, strict=True)]
    slopes = images[0][parts[0].stop :] @ np.linalg.pinv(weights[0].T @ structures[0])
    return Variates(weights, structures, slopes, correlations, ranks, spectrum)
