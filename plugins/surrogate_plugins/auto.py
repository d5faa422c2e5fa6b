"""The default model."""

from typing import final

import attrs

from surrogate import Context, Fit, LocalModel, Samples, create, hookimpl


@final
@attrs.frozen
class Auto(LocalModel):
    """One PPCA over the combination refiner."""

    def fit(self, samples: Samples, context: Context) -> Fit:
        fit: Fit = create("ppca").fit(samples, context)
        return fit


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {"auto": Auto}
