"""Learned equations in words."""

from collections.abc import Iterator

import numpy as np

from surrogate.core.wording import counted, listed
from surrogate.reduction.dynamics.fitted import FittedDynamics

SCHEMES = {0.0: "forward Euler", 0.5: "trapezoidal", 1.0: "backward Euler"}


def model_lines(fitted: FittedDynamics) -> Iterator[str]:
    """The states and signals, the equations that were chosen, and last their validated error."""
    equations, (shortest, longest) = fitted.equations, fitted.step_range
    size = " x ".join(map(str, fitted.shape)) or "1"
    yield f"State: {size} values, driven by {counted(len(fitted.signal_mean), 'signal')}"
    kind = ("Linear", "Quadratic", "Cubic")[
        (equations.quadratic is not None) + (equations.cubic is not None)
    ]
    order = ("first", "second")[equations.order - 1]
    yield f"{kind} equations of {order} order in time, on {counted(equations.rank, 'mode')}"
    polynomials = equations.polynomials
    if degree := polynomials.exponents.sum(axis=1).max():
        each = zip(fitted.inputs.column_names, polynomials.maps, strict=True)
        names = listed(pattern.format(name) for name, pattern in each)
        yield f"  Their operators are polynomials of degree {degree} in {names}"
    length = f"{longest:.4g}" if shortest else f"up to {longest:.4g}"
    parts = f", each in {equations.substeps} parts" * (equations.substeps > 1)
    yield f"  They take {SCHEMES[equations.implicitness]} steps of {length}{parts}"
    if equations.smooth_signals:
        yield "  They take the signals to be smooth between their samples"
    if fitted.needs:
        yield f"The runs start in unlike ways, so predict needs {' and '.join(fitted.needs)}."
    if not fitted.held_out_runs:
        yield (
            "With so few runs, only stretches of them were held out. The error on other inputs "
            "and signals, or over a whole run, may be far greater."
        )
    error, share = np.sqrt(np.mean(fitted.rmse**2)), 100 * fitted.relative_error
    yield f"Validated RMSE: {error:.4g} ({share:.3g}% of the std. dev.)"


def title(fitted: FittedDynamics) -> str:
    return (
        f"Dynamics, fitted on {counted(fitted.runs, 'run')} of length up to {fitted.duration:.4g}"
    )
