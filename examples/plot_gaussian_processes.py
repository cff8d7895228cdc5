"""
Batched Gaussian processes
==========================

Hide different pixels in each image, and fill them in by regression on the pixels' positions. Each
image has its own covariance matrix, and one call of `~fastlinalg.linalg.cholesky` factors them all.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from fastlinalg.linalg import cho_solve, cholesky
from fastlinalg.spatial.distance import cdist

images = load_digits().data / 16
mean = images.mean(axis=0)
grid = np.argwhere(np.ones((8, 8)))
seen = np.random.default_rng(0).random(images.shape).argsort()[:, :40]
positions = grid[seen]
values = np.take_along_axis(images - mean, seen, axis=1)[..., None]


def covariance(a, b, length):
    return 0.07 * np.exp(cdist(a, b, "sqeuclidean") / (-2 * length**2))


def fit(length):
    """Return the pixels' coefficients, and the mean log likelihood up to a constant."""
    factor = cholesky(covariance(positions, positions, length) + 0.01 * np.eye(40), lower=True)
    coefficients = cho_solve((factor, True), values)
    half_log_det = np.log(factor.diagonal(axis1=1, axis2=2)).sum()
    return coefficients, -((values * coefficients).sum() / 2 + half_log_det) / len(images)


# %%
# Choose the length scale by the likelihood of the pixels that are seen.

lengths = np.linspace(0.4, 1.3, 10)
likelihoods = [fit(length)[1] for length in lengths]
best = lengths[np.argmax(likelihoods)]

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.plot(lengths, likelihoods, ".-")
axes.set(xlabel="length scale in pixels", ylabel="log likelihood per image")
plt.show()

# %%
# Predict every pixel. The one grid broadcasts against the batch of positions.

predicted = mean + (covariance(grid, positions, best) @ fit(best)[0])[..., 0]
given = np.full_like(images, np.nan)
np.put_along_axis(given, seen, values[..., 0] + mean[seen], axis=1)

figure, panels = plt.subplots(3, 8, figsize=(8, 3.3), layout="constrained")
rows = {"seen": given, "predicted": predicted, "true": images}
for row, (label, pictures) in zip(panels, rows.items(), strict=True):
    for axes, picture in zip(row, pictures, strict=False):
        axes.imshow(picture.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[], facecolor="lightsalmon")
    row[0].set_ylabel(label)
plt.show()

# sphinx_gallery_thumbnail_number = 2
