"""Denoises and inpaints a photograph, with no clean image to learn from. Writes photograph.png."""

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import reconstruct_from_patches_2d

import loadstone as ls

SIDE = 8
rng = np.random.default_rng(0)
clean = (load_sample_image("china.jpg") @ [0.299, 0.587, 0.114])[60:300, 60:380]


def restore(image: np.ndarray, method: str, noise: str) -> np.ndarray:
    """Fits a mixture to the image's own patches, mends each, and averages their overlaps."""
    patches = sliding_window_view(image, (SIDE, SIDE)).reshape(-1, SIDE * SIDE)
    model = ls.MixtureOfFactorAnalyzers(30, n_factors=8, noise=noise).fit(patches)
    mended = getattr(model, method)(patches)
    return reconstruct_from_patches_2d(mended.reshape(-1, SIDE, SIDE), image.shape)


noisy = clean + rng.normal(0, 25, clean.shape)
holed = np.where(rng.random(clean.shape) < 0.5, np.nan, clean)
panels = {
    "with noise": noisy,
    "denoised": restore(noisy, "denoise", noise="shared"),
    "half the pixels missing": np.nan_to_num(holed, nan=np.nanmean(holed)),
    "inpainted": restore(holed, "impute", noise="isotropic"),
}

figure = Figure(figsize=(7, 5.7), layout="constrained")
for ax, (name, image) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
    title = f"{name}: PSNR {10 * np.log10(255**2 / np.mean((image - clean) ** 2)):.1f} dB"
    print(title)
    ax.imshow(image, cmap="gray", vmin=0, vmax=255)
    ax.set_title(title, loc="left", fontsize=10)
    ax.axis("off")
figure.savefig("photograph.png", dpi=100)
