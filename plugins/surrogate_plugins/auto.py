"""The default model: a recipe of ordinary components."""

from typing import Any, final

import attrs

from surrogate import (
    Context,
    Fit,
    LocalModel,
    Refiner,
    Samples,
    at_least,
    create,
    hookimpl,
    reducible_share,
)

MANY_INPUTS = 32  # more are screened for the process, which then predicts several times as fast
FIELD_VALUES = 20_000  # with more, or with many inputs, a warped sparse grid is not worth its time
PROCESS_INPUTS = 1200  # with more, the sparse grid stands alone
NETWORK_ROWS, NETWORK_ERROR = 1000, 0.03  # with fewer rows or a smaller error, no network is tried
NETWORK_GAIN = 1e-3  # of the squared error, that must be more than noise
NETWORK_OBSERVATIONS = 300  # with gradients, that many values and derivatives will do


def recipe(samples: Samples) -> Refiner[Any]:
    """A shallow tree, usually of one leaf, over a blend of sparse grids and a Gaussian process."""
    if samples.layout.positions:
        network: Refiner[Any] = create("network")
        return network
    inputs = samples.x.shape[1]
    process = create("gaussian_process", logarithms=True)
    if inputs > MANY_INPUTS:
        process = create("screened", local_model=process)
    families = ["combination", process] if inputs <= PROCESS_INPUTS else ["combination"]
    if inputs <= MANY_INPUTS and not (samples.layout.is_field and samples.y.size > FIELD_VALUES):
        families.append(
            create("warped", local_model="combination", outputs=True, rows=900, borrow=True)
        )
    local = create("blend", models=families)
    if samples.layout.is_field:
        local = create("ppca", coordinates=local)
    tree: Refiner[Any] = create("tree", local_model=local, max_depth=3, min_gain=0.3, min_rows=15)
    return tree


def network_could_win(fit: Fit, samples: Samples) -> bool:
    """Is this a table whose error stays large, although there are many rows to learn from?"""
    is_table = not (samples.layout.is_field or samples.layout.positions)
    has_enough = len(samples) >= NETWORK_ROWS or (
        samples.gradients is not None and samples.observations >= NETWORK_OBSERVATIONS
    )
    is_large = is_table and has_enough and fit.error(samples) > NETWORK_ERROR**2
    return is_large and reducible_share(fit, samples) > NETWORK_GAIN


@final
@attrs.frozen(eq=False)
class Tree(LocalModel):
    """The finished tree, as a candidate of a blend."""

    finished: Fit

    def fit(self, samples: Samples, context: Context) -> Fit:
        return self.finished


@final
@attrs.frozen
class Auto(Refiner[Any]):
    """Chooses the family, the rank and the splits by validation.

    Attributes:
        time_limit: Seconds for the whole fit. After them nothing more is tried or refined, and
            what has been begun is finished. The model then depends on the machine's speed.
        tolerance: A held-out RMS error, over the outputs' standard deviation, that is good enough.
    """

    time_limit: float | None = attrs.field(default=None, validator=at_least(0, optional=True))
    tolerance: float = attrs.field(default=1e-6, validator=at_least(0))
    separates_quantities = True

    def budget(self, context: Context) -> Context:
        timed = context if self.time_limit is None else context.within(self.time_limit)
        return attrs.evolve(timed, tolerance=self.tolerance)

    def start(self, samples: Samples, context: Context) -> Any:
        return recipe(samples).start(samples, context)

    def step(self, state: Any, samples: Samples, context: Context) -> Any:
        return recipe(samples).step(state, samples, context)

    def finish(self, state: Any, samples: Samples, context: Context) -> Fit:
        fit = recipe(samples).finish(state, samples, context)
        if context.is_late or not network_could_win(fit, samples):
            return fit
        blend: LocalModel = create("blend", models=[Tree(fit), create("network")])
        return blend.fit(samples, context.child("network"))


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {"auto": Auto}
