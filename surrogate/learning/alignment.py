"""Bringing runs whose curves or meshes differ to one form."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs

from surrogate.files.meshes.mesh import POINTS, Mesh, padded
from surrogate.files.meshes.times import Times, at_times, same_times, usual_times
from surrogate.learning.run import Run


def curves(runs: Sequence[Run]) -> list[str]:
    """The outputs that are as long as the axis in most runs, and are on no mesh."""
    votes = Counter[str]()
    for run in runs:
        if run.y is not None and run.points is not None:
            for name in run.fields.keys() - (run.mesh.locations if run.mesh else ()):
                if shape := run.fields[name]:
                    votes[name] += 1 if shape[0] == len(run.points) else -1
    return sorted(name for name, count in votes.items() if count > 0)


def along_one_axis(runs: Sequence[Run]) -> list[Run]:
    """With NaN after the ends of each run's points and curves."""
    names = curves(runs)
    steps = max((len(run.points) for run in runs if run.points is not None), default=0)

    def pad(run: Run) -> Run:
        if run.points is None or run.y is None or len(run.points) == steps:
            return run
        own = {
            n: y for n, y in run.outputs.items() if n in names and len(run.points) in y.shape[:1]
        }
        longer = {name: padded(y, (steps, *y.shape[1:])) for name, y in own.items()}
        return run.giving(run.outputs | longer, points=padded(run.points, [steps]))

    return list(map(pad, runs))


def on_one_mesh(runs: Sequence[Run]) -> list[Run]:
    """And at common times. Nodes that move become an output; unlike meshes are padded with NaN."""
    if not (meshes := meshes_of(runs)):
        return list(runs)
    times = usual_times(mesh.times for mesh in meshes)
    runs = [_at_times(run, times) for run in runs]
    first = (meshes := meshes_of(runs))[0]
    if are_remeshed(meshes):
        sizes = {where: max(mesh.size(where) for mesh in meshes) for where in ("point", "cell")}
        return [_resized(run, sizes) for run in runs]
    if all(mesh.lies_at(first.points) for mesh in meshes):
        return list(runs)
    return [
        run.giving(run.outputs | {POINTS: run.mesh.points})
        if run.mesh and run.y is not None
        else run
        for run in runs
    ]


def meshes_of(runs: Iterable[Run]) -> list[Mesh]:
    return [run.mesh for run in runs if run.mesh and run.y is not None]


def are_remeshed(meshes: Sequence[Mesh]) -> bool:
    return any(mesh is not meshes[0] and mesh.differs_from(meshes[0]) for mesh in meshes)


def _at_times(run: Run, times: Times) -> Run:
    if run.y is None or run.mesh is None or same_times(own := run.mesh.times, times):
        return run
    if not (own and times):
        return attrs.evolve(run, y=None, reason="only some runs give a time series")
    parts = run.outputs
    parts |= {name: at_times(parts[name], own, times) for name in run.mesh.locations}
    return run.giving(parts, mesh=attrs.evolve(run.mesh, times=times)).screened()


def _resized(run: Run, sizes: Mapping[str, int]) -> Run:
    if run.y is None:
        return run
    if run.mesh is None:
        return attrs.evolve(run, y=None, reason="its mesh is not known, and each run has its own")
    parts, axis = run.outputs, int(bool(run.mesh.times))
    for name, location in run.mesh.locations.items():
        values, shape = parts[name], list(run.fields[name])
        shape[axis] = sizes[location]
        parts[name] = padded(values[tuple(map(slice, shape))], shape)
    return run.giving(parts)
