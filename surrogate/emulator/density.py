"""P(y | x) in the user's units, from a model's density of the encoded outputs."""

import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator.part import Part
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.modes import ALL


def log_density(submodel: Part, table: Array, y: Array) -> Array:
    """(n,): log P(z | x) + log |dz/dy|; at an atom, the logarithm of its probability."""
    if not isinstance(submodel, Submodel):
        return _of_independent_values(submodel, table, y)
    decoder, x = submodel.decoder, submodel.inputs.encode(table)
    if decoder.value_map is None:
        density = _of_mapped(submodel, x, y)
    else:
        t = decoder.value_map.nearest_image(y, decoder.codec.decode(submodel.model.predict(x)))
        slopes = decoder.value_map.slopes(y, ALL)[:, decoder.codec.gain > 0]
        density = _of_mapped(submodel, x, t) - np.log(np.abs(slopes) + 1e-300).sum(axis=1)
    if decoder.limits is not None:
        density[((y < decoder.limits[0]) | (y > decoder.limits[1])).any(axis=1)] = -np.inf
    if decoder.atoms is not None:
        for value, log_odds in zip(decoder.atoms.values, decoder.log_odds(table).T, strict=True):
            hit, otherwise = -np.logaddexp(0, -log_odds), density - np.logaddexp(0, log_odds)
            density = np.where((y == value).all(axis=1), hit, otherwise)
    return np.where(np.isnan(y).any(axis=1), np.nan, np.fmax(density, -np.inf))


def _of_independent_values(part: Part, table: Array, y: Array) -> Array:
    """Each is Gaussian, with its stated error."""
    rmse = part.validation.rmse
    scores = (y - part.predict(table))[:, rmse > 0] / rmse[rmse > 0]
    density: Array = -np.sum(scores**2 / 2 + np.log(np.sqrt(2 * np.pi) * rmse[rmse > 0]), axis=1)
    return density


def _of_mapped(submodel: Submodel, x: Array, t: Array) -> Array:
    """log P(t | x). Across the modes it is Gaussian, with the held-out variance."""
    codec, examples = submodel.decoder.codec, submodel.validation.examples
    gains = codec.gain[codec.gain > 0]
    # The scaled modes are orthogonal and equally long, but for an inner product.
    lengths = np.linalg.svd(codec.modes * codec.gain, compute_uv=False)
    length = float(np.exp(np.log(lengths).mean())) if len(gains) else 1.0
    variance = float(np.mean(examples.residuals[: examples.random] ** 2)) + codec.left_out + 1e-30
    z = codec.encode(t)
    across = np.sum(((t - codec.decode(z)) * codec.gain / length) ** 2, axis=1)
    along = submodel.model.log_density(x, z, variance)
    density: Array = along - across / (2 * variance) + np.log(gains / length).sum()
    return density
