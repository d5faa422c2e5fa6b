"""A plugin that offers one local model, "ridge": a plane fitted by penalised least squares."""

import attrs
import numpy as np

from surrogate import Array, Context, Fit, LocalModel, Model, Samples, at_least, hookimpl


@attrs.frozen(eq=False)  # arrays have no single-valued ==
class Plane(Model):
    slopes: Array  # (inputs, outputs)
    offset: Array  # (outputs,)

    def predict(self, x: Array) -> Array:
        return x @ self.slopes + self.offset


@attrs.frozen
class Ridge(LocalModel):
    penalty: float = attrs.field(default=1e-6, validator=at_least(1e-12))

    def fit(self, samples: Samples, context: Context) -> Fit:
        return Fit.by_folds(self._plane, samples, context)

    def _plane(self, samples: Samples, context: Context) -> Plane:
        shares = samples.weights / samples.weights.sum()
        centre, mean = shares @ samples.x, shares @ samples.y
        x = samples.x - centre
        gram = (x.T * shares) @ x + self.penalty * np.eye(len(centre))
        slopes = np.linalg.solve(gram, (x.T * shares) @ (samples.y - mean))
        return Plane(slopes, mean - centre @ slopes)


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {"ridge": Ridge, "ridge.plane": Plane}
