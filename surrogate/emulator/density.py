"""P(y | x) in the user's units, from a model's density of the encoded outputs."""

import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.modes import ALL


def log_density(submodel: Submodel, table: Array, y: Array) -> Array:
    """(n,): log P(z | x) + log |dz/dy|; at an atom, the logarithm of its probability."""
    decoder, codec, examples = (
        submodel.decoder,
        submodel.decoder.codec,
        submodel.validation.examples,
    )
    x, varying = submodel.inputs.encode(table), codec.gain > 0
    t, log_slopes = y, np.zeros(len(y))
    if decoder.value_map is not None:
        t = decoder.value_map.nearest_image(y, codec.decode(submodel.model.predict(x)))
        log_slopes = np.log(np.abs(decoder.value_map.slopes(y, ALL)[:, varying]) + 1e-300).sum(
            axis=1
        )
    # The scaled modes are orthogonal and equally long, but for an inner product.
    lengths = np.linalg.svd(codec.modes * codec.gain, compute_uv=False)
    length = float(np.exp(np.log(lengths).mean())) if varying.any() else 1.0
    z = codec.encode(t)
    variance = float(np.mean(examples.residuals[: examples.random] ** 2)) + codec.left_out + 1e-30
    across = np.sum(((t - codec.decode(z)) * codec.gain / length) ** 2, axis=1)
    density: Array = submodel.model.log_density(x, z, variance) - across / (2 * variance)
    density += np.log(codec.gain[varying] / length).sum() - log_slopes
    if decoder.atoms is not None:
        for value, log_odds in zip(decoder.atoms.values, decoder.log_odds(table).T, strict=True):
            hit, otherwise = -np.logaddexp(0, -log_odds), density - np.logaddexp(0, log_odds)
            density = np.where((y == value).all(axis=1), hit, otherwise)
    return np.where(np.isnan(density) & np.isfinite(y).all(axis=1), -np.inf, density)
