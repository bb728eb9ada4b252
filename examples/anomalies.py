"""Finds spliced handwritten digits by their low density. No single pixel of them is unusual."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import loadstone as ls

rng = np.random.default_rng(0)
digits = rng.permutation(load_digits().data)
digits += rng.uniform(size=digits.shape)  # undoes the rounding to 17 grey levels
train, calibration, normal = np.split(digits, [1200, 1500])

# The left half of one digit beside the right half of another.
left = np.tile(np.arange(8) < 4, 8)
spliced = np.where(left, normal, rng.permutation(normal))

model = ls.MixtureOfFactorAnalyzers(n_components=10, n_factors=6, noise="shared").fit(train)
# Rows that the model was fitted to score too well to set a threshold.
threshold = np.quantile(model.score_samples(calibration), 0.05)
scores = {"normal": model.score_samples(normal), "spliced": model.score_samples(spliced)}

for name, values in scores.items():
    print(f"{name} digits flagged: {np.mean(values < threshold):.0%}")
is_normal = np.repeat([True, False], len(normal))
print(f"area under the ROC curve: {roc_auc_score(is_normal, np.hstack([*scores.values()])):.2f}")
