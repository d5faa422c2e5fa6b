"""A whole fit, from checked rows to an `Emulator`."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.components import LocalModel
from surrogate.core.context import Context
from surrogate.core.errors import SurrogateWarning
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.emulator.emulator import Emulator
from surrogate.emulator.summary import untested_warning
from surrogate.encoding import inner_product
from surrogate.encoding.compression import GapError
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.fitting.bundling import bundle
from surrogate.fitting.submodels import SubmodelFitter
from surrogate.fitting.targets import Survey, declared_limits
from surrogate.storage.checkpoint import Section


@final
@attrs.define(eq=False)
class _ComponentFits:
    """Fits the component again and again, each time as if alone, within one checkpoint."""

    component: LocalModel
    open_context: Callable[[object], AbstractContextManager[Context]]
    stack: ExitStack
    root: Context | None = None

    def __call__(self, samples: Samples, rows: Rows) -> Fit:
        data = (
            samples.x,
            samples.y,
            samples.weights,
            samples.runs,
            samples.layout.span,
            rows.digest,
        )
        if self.root is None:  # the checkpoint is known by the data of the first
            context = self.root = self.stack.enter_context(
                self.open_context((self.component, data))
            )
        else:
            memory = self.root.checkpoint
            context = attrs.evolve(self.root, checkpoint=memory and Section.of(memory, data))
        return self.component.fit(samples, context)


def fit_emulator(
    component: LocalModel,
    rows: Rows,
    snapshots: SnapshotMatrix,
    layout: OutputLayout,
    *,
    groups: Indices,
    product: Any,
    limits: Any,
    importance: Array,
    seed: int,
    open_context: Callable[[object], AbstractContextManager[Context]],
) -> Emulator:
    """Survey the quantities, bundle them into targets, and fit a submodel to each."""
    matrix = (
        None
        if product is None
        else inner_product.as_matrix(product, layout.shape, layout.is_complex)
    )
    separately = component.separates_quantities and matrix is None
    survey = partial(Survey, snapshots, rows, layout, declared_limits(limits, layout), separately)
    context = Context(seed, snapshots.executor)
    with ExitStack() as stack:
        fits = _ComponentFits(component, open_context, stack)
        for thorough in (False, True):
            targets = bundle((found := survey(thorough)).targets(), rows, jointly=not separately)
            maps_values, notices = separately and not layout.is_complex, found.notices
            fitter = SubmodelFitter(
                rows, importance, groups, matrix, maps_values, fits, context, notices
            )
            try:
                submodels = tuple(map(fitter.fit, targets))
                break
            except GapError:  # in a column of a wide field that the survey had passed over
                if thorough:
                    raise
    emulator = Emulator(rows.source.inputs, layout, submodels, rows.source.table.shape[0])
    if text := untested_warning(emulator):
        notices.append(SurrogateWarning(text))
    for notice in notices:
        warnings.warn(notice, stacklevel=3)
    return emulator
