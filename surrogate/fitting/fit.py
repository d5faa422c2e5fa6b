"""A whole fit, from checked rows to an `Emulator`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, final

import attrs

from surrogate.core.arrays import Array, Indices
from surrogate.core.components import LocalModel
from surrogate.core.context import Context
from surrogate.core.errors import UntestedWarning
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.emulator.emulator import Emulator
from surrogate.emulator.failures import note_failures
from surrogate.emulator.part import Part
from surrogate.emulator.summary import untested_warning
from surrogate.encoding.clouds import Cloud
from surrogate.encoding.compression import GapError
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.placement import Placement
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.fitting.bundling import bundle
from surrogate.fitting.declarations import declared_limits
from surrogate.fitting.encoding_choice import EncodingChooser
from surrogate.fitting.levels import Level, widest_box
from surrogate.fitting.submodels import SubmodelFitter
from surrogate.fitting.survey import Survey
from surrogate.fitting.targets import Target
from surrogate.recipes import as_local_model, create
from surrogate.storage.checkpoint import Section


@final
@attrs.define(eq=False)
class _ComponentFits:
    """Fits the component again and again, each time as if alone, within one checkpoint."""

    component: LocalModel
    open_context: Callable[[object], AbstractContextManager[Context]]
    stack: ExitStack
    started: float
    targets: int = 1
    root: Context | None = None

    def __call__(self, samples: Samples, rows: Rows) -> Fit:
        component, data = self.component, (*_identity(samples), rows.digest)
        if samples.coarser is not None:
            component = as_local_model(create("multifidelity", local_model=component))
        if self.root is None:  # the checkpoint is known by the data of the first
            opened = self.open_context((self.component, data))
            context = self.root = self.stack.enter_context(opened)
        else:
            memory = self.root.checkpoint
            context = attrs.evolve(self.root, checkpoint=memory and Section.of(memory, data))
        timed = attrs.evolve(context, started=self.started, share=1 / self.targets)
        return component.fit(samples, timed)


def _identity(samples: Samples | None) -> tuple[Any, ...]:
    if samples is None:
        return ()
    own = samples.x, samples.y, samples.weights, samples.runs, samples.layout.span
    gradients = () if samples.gradients is None else (samples.gradients,)
    return *own, *gradients, *_identity(samples.coarser)


def fit_emulator(
    component: LocalModel,
    rows: Rows,
    snapshots: SnapshotMatrix,
    layout: OutputLayout,
    *,
    coarser: Sequence[tuple[Rows, SnapshotMatrix]],
    placements: tuple[Placement, ...],
    clouds: Mapping[str, Cloud],
    groups: Indices,
    matrix: Any,
    limits: Any,
    importance: Array,
    seed: int,
    open_context: Callable[[object], AbstractContextManager[Context]],
) -> Emulator:
    """Survey the quantities, bundle them into targets, and fit a submodel to each."""
    separately = component.separates_quantities and matrix is None
    maps_values, declared = separately and not layout.is_complex, declared_limits(limits, layout)
    separately = separately or bool(clouds)
    context, coarse_notices = Context(seed, snapshots.executor), list[Warning]()
    levels = [Level.surveyed(*each, layout, coarse_notices) for each in coarser]

    def attempt(thorough: bool) -> tuple[list[Target], list[Part], list[Warning]]:
        survey = Survey(
            snapshots,
            rows,
            layout,
            declared,
            separately,
            thorough,
            resampled=[each for each in placements if not each.is_common],
        )
        targets, notices = bundle(survey.targets(), rows, jointly=not separately), survey.notices
        fits.targets = len(targets)
        fitter = SubmodelFitter(
            rows, importance, groups, matrix, maps_values, fits, context, notices, levels
        )
        chooser = EncodingChooser(fitter, placements, clouds, component.separates_quantities)
        return targets, sorted(chooser.fit(targets), key=lambda each: each.columns[0]), notices

    with ExitStack() as stack:
        fits = _ComponentFits(component, open_context, stack, context.started)
        try:
            targets, submodels, notices = attempt(thorough=False)
        except GapError:  # in a column of a wide field that the survey had passed over
            targets, submodels, notices = attempt(thorough=True)
    count = rows.source.table.shape[0]
    inputs = widest_box([each.source.inputs for each in (rows, *(level.rows for level in levels))])
    emulator = Emulator(inputs, layout, tuple(submodels), count, placements=placements)
    for target in targets:
        note_failures(emulator, rows.table[target.failed], target.name)
    if text := untested_warning(emulator):
        notices.append(UntestedWarning(text))
    for notice in notices + coarse_notices:
        warnings.warn(notice, stacklevel=3)
    return emulator
