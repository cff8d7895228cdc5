"""
A batch of small quadratic programs
===================================

Write each image as the best mixture of its eight nearest neighbours, with weights that are not
negative and add up to 1. That is one quadratic program per image. The alternating direction method
of multipliers (ADMM) solves the same linear systems at every step, so
`~fastlinalg.linalg.lu_factor` runs once and `~fastlinalg.linalg.lu_solve` many times.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from fastlinalg.linalg import lu_factor, lu_solve
from fastlinalg.spatial.distance import nearest

images = load_digits().data / 16
count, k, penalty = len(images), 8, 1.0
neighbours = images[nearest(images, k=k)[1]]
offsets = neighbours - images[:, None]

# %%
# The constraint on the sum borders each matrix with ones. That makes it indefinite, so it needs LU
# rather than Cholesky.

systems = np.ones((count, k + 1, k + 1))
systems[:, :k, :k] = offsets @ offsets.mT + penalty * np.eye(k)
systems[:, k, k] = 0
factors = lu_factor(systems)

weights, dual, right = np.zeros((count, k)), np.zeros((count, k)), np.ones((count, k + 1, 1))
violations = []
for _ in range(100):
    right[:, :k, 0] = penalty * (weights - dual)
    free = lu_solve(factors, right)[:, :k, 0]
    weights = np.maximum(free + dual, 0)
    dual += free - weights
    violations.append(np.abs(free - weights).max())

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.semilogy(violations)
axes.set(xlabel="step", ylabel=f"largest violation in {count} programs")
plt.show()

# %%
# Some images, their mixtures, and the neighbours with their weights.

figure, panels = plt.subplots(3, k + 2, figsize=(9, 3.6), layout="constrained")
for i, row in zip([2, 5, 8], panels, strict=True):
    pictures = images[i], weights[i] @ neighbours[i], *neighbours[i]
    titles = "image", "mixture", *(f"{weight:.2f}" for weight in weights[i])
    for axes, picture, title in zip(row, pictures, titles, strict=True):
        axes.imshow(picture.reshape(8, 8), cmap="gray_r")
        axes.set(title=title, xticks=[], yticks=[])
plt.show()

# sphinx_gallery_thumbnail_number = 2
