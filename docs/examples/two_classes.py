"""Two overlapping classes in the style of Ripley's data, told apart by a few relevance vectors.

Writes two_classes.png to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np

from surrogate import SurrogateClassifier, create

rng = np.random.default_rng(0)
clusters = np.array([[-0.7, 0.3], [-0.3, 0.7], [0.3, 0.3], [0.4, 0.7]])


def draw(rows):
    """Each class is a mixture of two round clusters."""
    cluster = rng.integers(4, size=rows)
    return rng.normal(clusters[cluster], 0.17), cluster % 2


X, y = draw(250)
kernels = create("gaussian", width=0.5, centers=None)
model = SurrogateClassifier(create("rvm", basis=kernels)).fit(X, y)
error = 1 - model.score(*draw(5000))
print(model.summary())
print(f"Test error: {error:.1%}")

# The gate works in the unit box, and each of its kernels peaks at its own training row.
(surviving,) = model.fitted_.gates[0].features
vectors = X[surviving(model.fitted_.inputs.encode(X)).argmax(axis=0)]

grid = np.stack(np.meshgrid(np.linspace(-1.3, 1, 200), np.linspace(-0.7, 1.3, 170)), axis=-1)
probability = model.predict_proba(grid.reshape(-1, 2))[:, 1].reshape(grid.shape[:2])
surface = grid[..., 0], grid[..., 1], probability

figure, axes = plt.subplots(figsize=(6.5, 4.8), layout="constrained")
shades = axes.contourf(*surface, levels=np.linspace(0, 1, 11), cmap="coolwarm")
axes.contour(*surface, levels=[0.5], colors="white", linewidths=2.5)
axes.scatter(*X[y == 0].T, s=12, c="navy", label="class 0")
axes.scatter(*X[y == 1].T, s=14, c="darkred", marker="^", label="class 1")
axes.scatter(*vectors.T, s=140, c="none", edgecolors="black", lw=2, label="relevance vectors")
axes.set(xlabel="$x_1$", ylabel="$x_2$", title=f"{len(vectors)} vectors, {error:.1%} test error")
axes.legend(loc="lower center", ncols=3)
figure.colorbar(shades, label="P(class 1)")
figure.savefig("two_classes.png", dpi=90)
