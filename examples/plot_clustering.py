"""
Clustering digits
=================

`~fastlinalg.spatial.distance.pdist` returns what SciPy's does, so its result goes straight into
SciPy's hierarchical clustering.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from sklearn.datasets import load_digits

from fastlinalg.spatial.distance import nearest, pdist, squareform

images, digits = load_digits(return_X_y=True)
distances = pdist(images)
tree = linkage(distances, "ward")

# %%
# In the order of the tree's leaves, the clusters are dark blocks on the diagonal.

order = leaves_list(tree)
figure, axes = plt.subplots(figsize=(6, 5), layout="constrained")
picture = axes.imshow(squareform(distances)[np.ix_(order, order)])
figure.colorbar(picture, label="Euclidean distance")
plt.show()

# %%
# Cut the tree into twelve clusters, and show the mean and the size of each.

clusters = fcluster(tree, 12, "maxclust")
figure, panels = plt.subplots(1, 12, figsize=(9, 1.2), layout="constrained")
for number, axes in enumerate(panels, 1):
    members = images[clusters == number]
    axes.imshow(members.mean(axis=0).reshape(8, 8), cmap="gray_r")
    axes.set(title=len(members), xticks=[], yticks=[])
plt.show()

# %%
# Where only the closest points matter, `~fastlinalg.spatial.distance.nearest` never holds the
# matrix.

for metric in "euclidean", "cityblock", "cosine":
    _, closest = nearest(images, metric=metric)
    print(f"{metric}: {np.mean(digits[closest[:, 0]] == digits):.1%} are closest to their kind")
