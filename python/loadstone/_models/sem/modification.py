"""What freeing each fixed parameter would gain."""

from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np

from loadstone._common.checks import Floats
from loadstone._models.sem.groups import Group
from loadstone._models.sem.information import assembled, invert, renumbered
from loadstone._models.sem.parameter_table import Key, ParameterTable, identity, unique, without
from loadstone._native import FIXED, core

if TYPE_CHECKING:
    from pandas import DataFrame


def modification_indices(
    table: ParameterTable, offsets: Floats, groups: list[Group]
) -> "DataFrame":
    """Score tests by the expected information."""
    import pandas as pd

    given = set(table.exogenous)
    known = set(map(identity, table.keys))
    added = {identity(key): key for key in _candidates(table) if identity(key) not in known}
    informations, parts = [], []
    for g, (whole, group) in enumerate(zip(table.models(offsets), groups, strict=True)):
        model, numbers = renumbered(whole)
        size = len(numbers)
        keys = [key for key, number in zip(table.keys, table.groups, strict=True) if number == g]
        keys += added.values()
        places = np.vstack([model[2], table.places(added.values())])
        values = np.r_[model[3], np.zeros(len(added))]
        tested = (places[:, 3] == FIXED) & [op == "~" or lhs not in given for lhs, op, _ in keys]
        places[tested, 3] = size + np.arange(count := int(tested.sum()))
        data = group.native_rows or group.moments.native()
        found = core.structural_derivatives((*model[:2], places, values), data, False, size, count)
        scores, block, alone = found.score, found.information, found.diagonal
        informations.append((numbers, numbers, block[:, :size]))
        frame = pd.DataFrame(
            [keys[i] for i in np.flatnonzero(tested)], columns=["lhs", "op", "rhs"]
        )
        parts.append((frame.assign(group=g + 1), scores[size:], block[:, size:], alone))

    each, frames = [numbers for numbers, *_ in informations], []
    inverse = invert(assembled(table.n_free, informations), each)[0]
    for numbers, (frame, scores, cross, alone) in zip(each, parts, strict=True):
        left = alone - np.sum(cross * (inverse.among(numbers) @ cross), axis=0)
        identified = left > 1e-8 * alone
        change = scores[identified] / left[identified]
        frames.append(frame[identified].assign(mi=change * scores[identified], epc=change))
    return pd.concat(frames).sort_values("mi", ascending=False, kind="stable", ignore_index=True)


def _candidates(table: ParameterTable) -> list[Key]:
    modelled = without(table.observed, table.exogenous)
    regressions = [(lhs, rhs) for lhs, op, rhs in table.keys if op == "~"]
    structural = unique(name for pair in regressions for name in pair)
    outcomes = {lhs for lhs, _ in regressions}
    return [
        *(
            (factor, "=~", item)
            for factor, item in product(table.latent, without(modelled, outcomes))
        ),
        *((a, "~~", b) for a, b in [*combinations(modelled, 2), *combinations(table.latent, 2)]),
        *(
            (y, "~", x)
            for y, x in product(without(structural, table.exogenous), structural)
            if y != x
        ),
    ]
