"""The default model: a recipe of ordinary components."""

from typing import Any, final

import attrs

from surrogate import Context, Fit, Refiner, Samples, create, hookimpl

FEW_OUTPUTS = 12
PROCESS_INPUTS = 1000


def recipe(samples: Samples) -> Refiner[Any]:
    """A shallow tree, usually of one leaf, over a blend of sparse grid and Gaussian process."""
    models = [create("warped", local_model="combination"), create("gaussian_process")]
    local = (
        create("blend", models=models) if samples.x.shape[1] <= PROCESS_INPUTS else "combination"
    )
    if samples.layout.outputs > FEW_OUTPUTS:
        local = create("ppca", coordinates=local)
    tree: Refiner[Any] = create("tree", local_model=local, max_depth=3, min_gain=0.3, min_rows=15)
    return tree


@final
@attrs.frozen
class Auto(Refiner[Any]):
    """Chooses the family, the rank and the splits by validation. See `recipe`."""

    def start(self, samples: Samples, context: Context) -> Any:
        return recipe(samples).start(samples, context)

    def step(self, state: Any, samples: Samples, context: Context) -> Any:
        return recipe(samples).step(state, samples, context)

    def finish(self, state: Any, samples: Samples, context: Context) -> Fit:
        return recipe(samples).finish(state, samples, context)


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {"auto": Auto}
