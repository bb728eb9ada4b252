"""The specs' fitted samples. Run as a script, it writes the present format's sample files."""

import warnings
from functools import cache

import numpy as np

import estimators
import loadstone as ls
from datasets import DATA, SAVED_HOLES, SAVED_ROWS
from loadstone._export.model_file import FORMAT

X, HOLES = SAVED_ROWS, SAVED_HOLES
KINDS = {name: fit for spec in estimators.KINDS for name, fit in spec.saved.items()}


@cache
def fitted(kind):
    with warnings.catch_warnings(action="ignore"):
        return KINDS[kind]()


def scores_of(model):
    return estimators.spec_of(model).saved_scores(model)


if __name__ == "__main__":
    (folder := DATA / f"format-{FORMAT}").mkdir(exist_ok=True)
    for kind in KINDS:
        if not (path := folder / f"{kind.replace(' ', '-')}.npz").exists():
            ls.save(fitted(kind), path)
            np.savetxt(path.with_suffix(".txt"), scores_of(fitted(kind))[:3])
