"""Arguments that have an entry for each feature, and may say by label which that is."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadstone._data.frames import column_labels, is_pandas, savable_label, text_of_label

Labels = Sequence[Any] | NDArray[Any] | None


def labels_of(values: Any, axis: int = 0) -> list[Any] | None:
    """Those of a Series or a data frame along an axis. Only pandas labels its rows."""
    if not is_pandas(values):
        return column_labels(values) if axis else None
    return list(map(savable_label, values.axes[axis])) if axis < values.ndim else None


def first_names(*candidates: list[Any] | None) -> list[Any] | None:
    """The first labels that are more than row numbers, in whatever order."""
    return next(
        (found for found in candidates if found and set(found) != set(range(len(found)))), None
    )


def by_label(name: str, values: Any, wanted: Labels, axis: int = 0, given: Labels = None) -> Any:
    """`values` in the order of `wanted`. They stay as they are if there are no labels to match.

    `given` stands for their own labels. The numbers 0, 1, 2 ..., which pandas gives to what has no
    labels, are matched only with the same numbers.
    """
    given = labels_of(values, axis) if given is None else given
    if given is None:
        return values
    # As text, since summaries label the features 0 and 1 as "0" and "1".
    texts, numbers = list(map(text_of_label, given)), list(map(str, range(len(given))))
    needed = numbers if wanted is None else list(map(text_of_label, wanted))
    if texts == needed or (numbers in (texts, needed) and set(texts) != set(needed)):
        return values
    places, counts = {text: i for i, text in enumerate(texts)}, Counter(needed)
    faults = {
        "lacks": [text for text in needed if text not in places],
        "has the unknown": [text for text in texts if text not in counts],
        "cannot match the repeated": [
            text for i, text in enumerate(texts) if places[text] != i or counts[text] > 1
        ],
    }
    for fault, labels in faults.items():
        if labels:
            raise ValueError(
                f"{name} {fault} label {labels[0]!r}. Give it each of the labels "
                f"{needed[:5]}{' and so on' * (len(needed) > 5)} once, or pass an array in that "
                "order."
            )
    return np.take(np.asarray(values), [places[text] for text in needed], axis)
