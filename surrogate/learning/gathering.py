"""Gathering a run's outputs from several files and the standard output."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.wording import listed
from surrogate.files.cells import spelled
from surrogate.files.meshes import Mesh
from surrogate.learning.results import STDOUT, Reading, Result


@final
@attrs.frozen
class Results:
    """Each name is read from the one file that has it, or from the file that it names: FILE:NAME.

    A file that has none of the names gives all that it holds.
    """

    files: tuple[str, ...] = ()  # relative to the run's folder; "-" or none for standard output
    names: tuple[str, ...] = ()
    step: str | None = None
    axis: str | None = None  # may be in several files
    _homes: dict[str, list[Result]] = attrs.field(factory=dict, init=False, eq=False)  # by name
    _readers: dict[Result, Result] = attrs.field(factory=dict, init=False, eq=False)

    @property
    def sources(self) -> list[Result]:
        files = dict.fromkeys(None if file in ("-", STDOUT) else file for file in self.files)
        return [Result(file, step=self.step) for file in files or [None]]

    def read(self, folder: Path) -> list[Reading]:
        readings = []
        for source, names in self._shares(folder).items():
            reader = attrs.evolve(source, names=tuple(names), axis=self.axis)
            readings.append(self._readers.setdefault(reader, reader).read(folder))  # it remembers
        return readings

    def _shares(self, folder: Path) -> dict[Result, list[str]]:
        """The names to ask of each source."""
        shares: dict[Result, list[str]] = {source: [] for source in self.sources}
        strays = []
        for request in self.names:
            file, _, name = request.partition(":")
            homes = [source for source in shares if name and file == (source.file or "-")]
            name = name if homes else request
            homes = homes or self._find(folder, name)
            strays += [name] * (not homes)
            for source in homes:
                shares[source].append(name)
        if strays:  # they may be rare, or stand there without a label
            texts = [source for source in shares if source.may_lack_names(folder)]
            if not texts:
                offers = ". ".join(f"{each.title} has {each.offer(folder)}" for each in shares)
                hint = "" if "-" in self.files else ". If the program prints it, add --result -"
                raise ValueError(f"no result has '{strays[0]}'. {offers}{hint}")
            shares[min(texts, key=lambda source: bool(shares[source]))] += strays
        return {s: [] if names == [self.axis] else names for s, names in shares.items()}

    def _find(self, folder: Path, name: str) -> list[Result]:
        """The sources that have it. Case counts only where it decides."""
        if len(sources := self.sources) == 1 and sources[0].may_lack_names(folder):
            return sources
        if not (homes := self._homes.get(name)):
            others = (each for each in sources if name != self.axis or not each.is_mesh)
            found = {each: spelling for each in others if (spelling := each.find(folder, name))}
            homes = [each for each in found if found[each] == name] or list(found)
        if len(homes) > 1 and name != self.axis:
            raise ValueError(
                f"'{name}' is in {listed(each.title for each in homes)}. Say which in --outputs: "
                f"{homes[0].file or '-'}:{name}"
            )
        self._homes[name] = homes
        return homes


def merged(readings: Sequence[Reading], axis: str | None) -> Reading:
    """As one. Outputs without a name take their file's, and those of like names start with it."""
    if len(readings) == 1:
        return readings[0]
    uses = Counter(name for each in readings for name in _by_name(each))
    outputs: dict[str, Any] = {}
    for each in readings:
        own, file = _by_name(each), each.file or "-"
        own_axis = spelled(axis, own) if axis and not each.mesh else None
        for name, values in own.items():
            if name != own_axis:
                outputs[name if uses[name] == 1 else f"{file}:{name}"] = values
            elif not np.array_equal(outputs.setdefault(axis or name, values), values):
                raise ValueError(f"'{name}' has other steps in {file} than in the files before it")
    on_mesh = [each for each in readings if each.mesh]
    mesh = _shared_mesh(on_mesh, uses) if on_mesh else None
    time = next((each.time for each in readings if each.time is not None), None)
    return Reading(outputs, "", mesh=mesh, time=time)


def _by_name(reading: Reading) -> Mapping[str, Any]:
    outputs = reading.outputs
    return outputs if isinstance(outputs, Mapping) else {Path(reading.file or "y").stem: outputs}


def _shared_mesh(readings: Sequence[Reading], uses: Mapping[str, int]) -> Mesh:
    first, locations = readings[0].mesh, dict[str, str]()
    for each in readings:
        assert first is not None and each.mesh is not None
        if each.mesh.differs_from(first) or not each.mesh.lies_at(first.points):
            raise ValueError(f"{each.file} has another mesh or other times than {readings[0].file}")
        if twice := [name for name in each.mesh.locations if uses[name] > 1]:
            raise ValueError(f"the field '{twice[0]}' has the name of another output. Rename one")
        locations |= each.mesh.locations
    assert first is not None
    return attrs.evolve(first, locations=locations)
