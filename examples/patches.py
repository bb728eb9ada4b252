"""A mixture of 64 factor analyzers on 12 x 12 patches of two photographs. Writes patches.png."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

import loadstone as ls

SIDE, SHOWN = 12, 16

greys = [image @ [0.299, 0.587, 0.114] for image in load_sample_images().images]
X = np.vstack(
    [extract_patches_2d(grey, (SIDE, SIDE), max_patches=20_000, random_state=0) for grey in greys]
).reshape(-1, SIDE * SIDE)
X += np.random.default_rng(0).uniform(-0.5, 0.5, X.shape)  # undoes the rounding to grey levels

model = ls.MixtureOfFactorAnalyzers(n_components=64, n_factors=5).fit(X)
print(f"log-likelihood per patch: {model.score(X):.1f}")


def mosaic(tiles: np.ndarray) -> np.ndarray:
    """One picture from tiles of shape (rows, columns, pixels), with gaps between them."""
    squares = tiles.reshape(*tiles.shape[:2], SIDE, SIDE)
    padded = np.pad(squares, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    return np.hstack(np.hstack(padded))


# From the quietest component to the busiest.
chosen = np.argsort(model.noise_variance_.mean(axis=1))[:: 64 // SHOWN]
factors = model.components_[chosen] / np.abs(model.components_[chosen]).max(axis=2, keepdims=True)
panels = {
    "Means of 16 components, from quiet to busy": model.means_[None, chosen],
    "Their five factors, each at full contrast": 128 + 127 * factors.transpose(1, 0, 2),
    "Patches drawn from the model": model.sample(4 * SHOWN)[0].reshape(4, SHOWN, -1),
    "Real patches": X[:: len(X) // (4 * SHOWN)].reshape(4, SHOWN, -1),
}
figure = Figure(figsize=(7, 7.4), layout="constrained")
axes = figure.subplots(4, height_ratios=[len(tiles) for tiles in panels.values()])
for ax, (title, tiles) in zip(axes, panels.items(), strict=True):
    ax.imshow(mosaic(tiles), cmap="gray", vmin=0, vmax=255)
    ax.set_title(title, loc="left", fontsize=10)
    ax.axis("off")
figure.savefig("patches.png", dpi=100)
