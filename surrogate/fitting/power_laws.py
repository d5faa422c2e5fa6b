"""Finding the inputs that only scale a field, as a thickness does a stress, and dividing them out.

A fit's own slopes propose them: where y ∝ uᵅ, u ∂y/∂u = α y everywhere. A second fit then has fewer
inputs to learn from the same runs, and held-out runs decide between the two.
"""

from collections.abc import Callable

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Fit
from surrogate.core.samples import CHUNK_ROWS, Samples
from surrogate.emulator.power_law import PowerLaw, Powers
from surrogate.encoding.inputs import InputCodec
from surrogate.validation.comparison import beats

HIGHEST_POWER = 4
ROUGHNESS = 2.0  # a model's slopes miss by more than its values
SLACK, NEGLIGIBLE = 1.2, 0.01  # of the other fit's squared training error, and of the held-out one


def with_power_law(
    fit: Fit, samples: Samples, inputs: InputCodec, zero: Array, refit: Callable[[Samples], Fit]
) -> Fit:
    """The better of the `fit` and one with a power law. `zero` is the y of outputs that are 0."""
    powers = _powers(fit, samples, inputs, zero)
    if not powers.exponents.any():
        return fit
    scaled = _scaled_fit(powers, samples, zero, refit)
    return scaled if _is_better(scaled, fit, samples) else fit


def _powers(fit: Fit, samples: Samples, inputs: InputCodec, zero: Array) -> Powers:
    """Those from which the model departs by little more than its held-out error."""
    keeps_sign = (np.sign(inputs.low) * np.sign(inputs.high) > 0) & (inputs.gain > 0)
    keeps_sign[len(keeps_sign) - samples.layout.positions :] = False
    columns = np.flatnonzero(keeps_sign[inputs.origin])
    rates = inputs.span[columns] / ((inputs.low + inputs.high) / 2)[inputs.origin[columns]]
    few = samples.head(CHUNK_ROWS)
    shares, y = few.weights / few.weights.sum(), fit.model.predict(few.x) - zero
    u = Powers(columns, rates, 0 * columns).bases(few.x)
    slopes = fit.model.gradient(few.x)[..., columns] * (u / rates)[:, None]
    ratios = np.einsum("n,nm,nmk->k", shares, y, slopes) / (shares @ np.sum(y**2, axis=1) or 1)
    exponents = np.rint(ratios.clip(-HIGHEST_POWER, HIGHEST_POWER)).astype(np.intp)
    misfits = shares @ np.sum((slopes - exponents * y[..., None]) ** 2, axis=1)
    held, rows = fit.on_validated_rows(samples)
    holds = misfits * np.log(u).var(axis=0) < ROUGHNESS**2 * held.error(rows)
    return Powers(columns[holds], rates[holds], exponents[holds])


def _scaled_fit(
    powers: Powers, samples: Samples, zero: Array, refit: Callable[[Samples], Fit]
) -> Fit:
    others, whole = np.delete(np.arange(samples.x.shape[1]), powers.columns), samples.layout
    factors = powers(samples.x)
    shapes = (samples.y - zero) / factors
    centre = np.average(shapes, 0, samples.weights)
    scale = float(np.sqrt(np.average((shapes - centre) ** 2, 0, samples.weights).sum())) or 1.0
    layout = attrs.evolve(whole, origin=whole.origin[others], span=whole.span[others])
    fit = refit(samples.replace(x=samples.x[:, others], y=(shapes - centre) / scale, layout=layout))
    sizes = scale * factors
    return attrs.evolve(
        fit,
        model=PowerLaw(powers, others, fit.model, zero, centre, scale),
        residuals=sizes * fit.residuals,
        spread=None if fit.spread is None else sizes[:, 0] * fit.spread,
        losses=None if fit.losses is None else sizes[:, 0] ** 2 * fit.losses,
    )


def _is_better(fit: Fit, other: Fit, samples: Samples) -> bool:
    """On the held-out runs. A law that is only near also shows on the runs that both have seen."""
    masks = (np.ones(len(samples)) if f.validated is None else f.validated for f in (fit, other))
    weights, losses = samples.weights * np.logical_and(*masks), fit.squared_errors()
    if not (weights.any() and beats(losses, other.squared_errors(), weights)):
        return False
    few = samples.head(4 * CHUNK_ROWS)
    squares = [np.sum((few.y - each.model.predict(few.x)) ** 2, axis=1) for each in (fit, other)]
    own, others = np.average(squares, 1, few.weights)
    return bool(own <= SLACK * others + NEGLIGIBLE * np.average(losses, weights=weights))
