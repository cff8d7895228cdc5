"""
Multidimensional scaling
========================

Place images in the plane so that their distances there match those of their pixels. The *stress* is
the sum of the squared mismatches, and `~fastlinalg.spatial.distance.pdist_grad` carries its
derivative from the distances back to the points.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_digits

from fastlinalg.spatial.distance import pdist, pdist_grad

images, digits = load_digits(n_class=5, return_X_y=True)
target = pdist(images)


def stress_and_gradient(flat):
    points = flat.reshape(-1, 2)
    distances = pdist(points)
    mismatch = distances - target
    gradient = pdist_grad(points, 2 * mismatch, dist=distances)
    return np.square(mismatch).sum(), gradient.ravel()


# %%
# Start from the first two principal components.

centred = images - images.mean(axis=0)
start = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
result = minimize(stress_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", tol=1e-6)

figure, panels = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for axes, title, flat in zip(panels, ["Start", "Optimized"], [start, result.x], strict=True):
    dots = axes.scatter(*flat.reshape(-1, 2).T, s=8, c=digits, cmap="tab10", vmax=9)
    axes.set(title=f"{title}: stress {stress_and_gradient(flat)[0]:.3g}", aspect="equal")
figure.legend(*dots.legend_elements(), title="digit", loc="outside right center")
plt.show()
