"""
Summing over a graph's edges
============================

Join each image to its nearest neighbours, reveal the digits of thirty images, and let those labels
spread. At each step every node sums what its edges bring, which is one call of
`~fastlinalg.indexing.index_add`. Unlike ``sums[targets] += messages``, it counts every edge into a
node.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from fastlinalg.indexing import index_add, take
from fastlinalg.spatial.distance import nearest

images, digits = load_digits(return_X_y=True)
count, k = len(images), 7
ends = np.stack([np.repeat(np.arange(count), k), nearest(images, k=k)[1].ravel()])
sources, targets = np.hstack([ends, ends[::-1]])

degrees = np.zeros((count, 1))
index_add(degrees, targets, 1)

# %%
# The first thirty images hold three of each digit.

known = np.eye(10)[digits[:30]]
beliefs = np.zeros((count, 10))
accuracy = []
for _ in range(60):
    beliefs[:30] = known
    sums = np.zeros_like(beliefs)
    index_add(sums, targets, take(beliefs, sources, axis=0))
    beliefs = sums / degrees
    accuracy.append(np.mean(beliefs[30:].argmax(axis=1) == digits[30:]))

confusion = np.zeros((10, 10), int)
index_add(confusion, digits[30:], np.eye(10, dtype=int)[beliefs[30:].argmax(axis=1)])

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.plot(accuracy)
left.set(xlabel="step", ylabel="share of the other images that are right", ylim=(0, 1))
figure.colorbar(right.imshow(confusion, cmap="Blues"), label="images")
right.set(xlabel="label received", ylabel="true digit", xticks=range(10), yticks=range(10))
plt.show()
