"""The README's picture: the demo's blade, solved and predicted. It writes blade.png."""

import sys

import numpy as np
from matplotlib.figure import Figure

from surrogate import Surrogate
from surrogate.cli.blade import CooledBlade

runs, tests = (8, 1) if "--quick" in sys.argv else (80, 50)
blade = CooledBlade()
X, new = blade.designs(runs, tests, seed=0)
T, true = (np.array([blade.solve(x)[:-1] for x in rows]) for rows in (X, new))
predicted = Surrogate().fit(X, T).predict(new)

errors = np.sqrt(np.mean((predicted - true) ** 2, axis=1))
run = np.argsort(errors)[tests // 2]
print(f"The test run of median error is off by {errors[run]:.2g} °C RMS.")

figure = Figure(figsize=(11, 2.5), layout="constrained")
axes = figure.subplots(1, 3)
levels = np.linspace(true[run].min() - 5, true[run].max() + 5, 25)
difference = predicted[run] - true[run]
reach = np.ceil(np.abs(difference).max())
panels = {
    "Finite elements": (true[run], levels, "plasma"),
    f"Surrogate, from {runs} other runs": (predicted[run], levels, "plasma"),
    "Difference": (difference, np.linspace(-reach, reach, 22), "RdBu_r"),
}
outline = blade.mesh.p[:, blade.mesh.facets[:, blade.mesh.boundary_facets()]]
drawn = []
for ax, (title, (values, bands, cmap)) in zip(axes, panels.items(), strict=True):
    drawn.append(ax.tricontourf(*blade.mesh.p, blade.mesh.t.T, values, bands, cmap=cmap))
    ax.plot(*outline, color="0.2", linewidth=0.6)
    ax.set(title=title, aspect="equal")
    ax.set_axis_off()
bar = {"orientation": "horizontal", "format": "%g °C"}
figure.colorbar(drawn[0], ax=axes[:2], ticks=range(0, 1500, 200), shrink=0.5, aspect=40, **bar)
figure.colorbar(drawn[2], ax=axes[2], ticks=[-reach, 0, reach], shrink=0.6, aspect=24, **bar)
figure.savefig("blade.png", dpi=110, bbox_inches="tight")
