"""Köstler's oscillator: four lines cover a curve, and the inputs choose among them.

A mass x1 on a spring of stiffness x2 is let go. The outputs are its position and its velocity
one second later, and they depend on the frequency sqrt(x2 / x1) alone.
"""

import matplotlib.pyplot as plt
import numpy as np

from surrogate import Surrogate
from surrogate_plugins.ppca import PPCA
from surrogate_plugins.tree import TreeRefiner


def oscillator(X):
    frequency = np.sqrt(X[:, 1] / X[:, 0])
    return np.column_stack([np.cos(frequency), -frequency * np.sin(frequency)])


rng = np.random.default_rng(0)
X, X_new = (rng.uniform([0.5, 0.5], [2, 8], (count, 2)) for count in (400, 2000))
Y, Y_new = oscillator(X), oscillator(X_new)

figure, columns = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
errors = []
for depth, (inputs, outputs) in enumerate(columns.T, start=1):
    tree = TreeRefiner(local_model=PPCA(rank=1, coordinates=None), max_depth=depth)
    model = Surrogate(tree).fit(X, Y)
    errors.append(np.sqrt(np.mean((model.project(X_new, Y_new) - Y_new) ** 2)))

    leaves, projected = model.fitted_.locate(X), model.project(X, Y)
    for leaf in np.unique(leaves):
        inputs.scatter(*X[leaves == leaf].T, s=8)
        outputs.scatter(*Y[leaves == leaf].T, s=8)
        outputs.plot(*projected[leaves == leaf].T, color="black", linewidth=1)
    inputs.set(xlabel="mass", ylabel="stiffness", title=f"Depth {depth}: RMSE {errors[-1]:.3f}")
    outputs.set(xlabel="position", ylabel="velocity")

print(model.summary())
assert errors[2] < errors[1] < errors[0]
figure.savefig("oscillator.png", dpi=80)
