"""From a table, and perhaps a mesh file for each of its rows, to what `Surrogate.fit` takes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import counted, listed
from surrogate.emulator import Emulator
from surrogate.encoding.inner_product import as_matrix
from surrogate.files import roles
from surrogate.files.cells import key
from surrogate.files.derivatives import Derivative, identify, stacked
from surrogate.files.fields import declaration, mesh_attachment
from surrogate.files.levels import on_finest_mesh, read_fidelity
from surrogate.files.meshes import Mesh, Snapshots
from surrogate.files.table import Column, Table, chunks, is_text, warn, width
from surrogate.files.values import (
    check_filled,
    coded,
    find_labels,
    looks_numeric,
    numbers,
    rows_without,
    without_marks,
)
from surrogate.files.views import Stack, scalar_columns


@final
@attrs.frozen
class Choice:
    """The user's word on the columns. Each list holds requests for `Table.select`."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    runs: str | None = None
    fidelity: str | None = None
    missing: Sequence[float] = ()  # marks of failure among the outputs
    gradients: Sequence[str] = ()


@final
@attrs.frozen(eq=False)
class Training:
    """The runs that finished, with each column in its role."""

    table: Table
    X: Stack
    outputs: dict[str, Stack]
    weights: Stack | None
    runs: NDArray[Any] | None
    mesh: Mesh | None
    unused: dict[str, str]  # why a column is not an input
    constants: dict[str, str]  # the values of those that never changed
    axis: str | None = None  # the column that holds the `points`
    points: dict[str, Any] = attrs.Factory(dict)  # of the outputs that are curves or on the mesh
    failed: Indices = attrs.Factory(lambda: np.empty(0, np.intp))  # rows of the table
    meshes: tuple[Mesh, ...] = ()  # of each run, if they have their own
    fidelity: tuple[str, Array] | None = None  # its column, and each run's level
    derivatives: dict[Derivative, Stack] = attrs.Factory(dict)  # with their columns' names

    @classmethod
    def of(cls, table: Table, choice: Choice, snapshots: Snapshots | None = None) -> Self:
        inputs, named = table.select(choice.inputs), table.select(choice.outputs)
        special = choice.weights, choice.runs, choice.fidelity
        weights, runs, level = (name and table.name(name) for name in special)
        slopes = table.select(choice.gradients)
        taken = {*table.select(choice.ignore), *filter(None, (weights, runs, level)), *slopes}
        inputs, named = ([name for name in each if name not in slopes] for each in (inputs, named))
        if not named and not snapshots:
            named = roles.default_outputs(table, {*taken, *inputs}, bool(inputs))
        if both := [name for name in inputs if name in named]:
            raise ValueError(f"'{both[0]}' is both an input and an output. Choose one.")
        outputs = {name: numbers(table, name, ", or leave a failed run's empty") for name in named}
        outputs |= snapshots.fields if snapshots else {}
        failed = failed_rows(table, without_marks(outputs, choice.missing))

        unused: dict[str, str] = {}
        constants: dict[str, str] = {}
        declared = table.select(choice.categorical)
        if not inputs:
            inputs, unused, constants = roles.default_inputs(table, {*taken, *named}, failed)
            roles.warn_of_results(table, inputs, named)
            inputs += [name for name in declared if unused.pop(name, None)]
        if not runs:
            roles.warn_of_repeats(table, [name for name in unused if name not in inputs])
        fidelity = (level, read_fidelity(table, level, failed)) if level else None
        if snapshots and fidelity:
            finest = np.insert(fidelity[1], failed - np.arange(len(failed)), -np.inf)
            snapshots = on_finest_mesh(snapshots, finest == finest.max())
            outputs |= snapshots.fields
        if snapshots and snapshots.meshes:
            kept = np.delete(np.arange(len(table)), failed)
            snapshots = attrs.evolve(snapshots, meshes=tuple(snapshots.meshes[k] for k in kept))
        training = cls(
            table,
            _inputs(table, inputs, declared, failed),
            {name: Stack([each], each.shape[1:], failed) for name, each in outputs.items()},
            _weights(table, weights, failed) if weights else None,
            np.delete(table.columns[runs][:], failed) if runs else None,
            snapshots.mesh if snapshots else None,
            unused,
            constants,
            failed=failed,
            points=snapshots.points if snapshots else {},
            meshes=snapshots.meshes if snapshots else (),
            fidelity=fidelity,
        )
        return training._with_derivatives(slopes) if slopes else training

    def _with_derivatives(self, names: Sequence[str]) -> Self:
        columns = {name: numbers(self.table, name, ", or leave it empty") for name in names}
        shapes = {name: column.shape[1:] for name, column in columns.items()}
        found = identify(shapes, *self._shapes_and_inputs())
        stacks = {found[n]: Stack([columns[n]], shapes[n], self.failed, (n,)) for n in found}
        unused = {name: "names no output and input" for name in names if name not in found}
        return attrs.evolve(self, derivatives=stacks, unused=self.unused | unused)

    def gradients(self) -> Any:
        """Those of the fit, by output, or bare if there is but one. None if there are none."""
        if not self.derivatives:
            return None
        parts = {key: stack[:] for key, stack in self.derivatives.items()}
        gradients = stacked(parts, *self._shapes_and_inputs())
        return gradients if len(self.outputs) > 1 else gradients.popitem()[1]

    def _shapes_and_inputs(self) -> tuple[dict[str, tuple[int, ...]], Sequence[str]]:
        shapes = {name: stack.row_shape for name, stack in self.outputs.items()}
        return shapes, self.X.columns or self.table.inputs

    def declared_outputs(self) -> tuple[Any, str | None]:
        """The `y` and the `groups` of the fit. Columns, or a bare array, are left to divide."""
        columns = {name: stack.parts[0] for name, stack in self.outputs.items()}
        if self._is_bare or not any(column.shape[1:] for column in columns.values()):
            return stack_outputs(columns, self.X.without), None
        return declaration(self.outputs)

    def inner_product(self, given: Any) -> Any:
        """A matrix for the nodes alone serves each of several fields on them."""
        from scipy import sparse

        if self.meshes:
            raise ValueError("Each run has a mesh of its own, so no one --inner-product fits them.")
        shapes = [stack.row_shape for stack in self.outputs.values()]
        if len(shapes) == 1 or not all(set(given.shape) & set(shape) for shape in shapes):
            return given
        return sparse.block_diag([as_matrix(given, shape, False) for shape in shapes], "csr")

    def limits(self, given: Any) -> Any:
        """A dict of limits may name the outputs as `Choice` does: in any case, or by patterns."""
        if not isinstance(given, Mapping):
            return given
        outputs = Table("The set of outputs", self.outputs, aliases=self._aliases)
        limits = {name: pair for text, pair in given.items() for name in outputs.select([text])}
        return limits.popitem()[1] if self._is_bare else limits

    def outputs_of(self, row: int) -> dict[str, NDArray[Any]]:
        return {name: stack[row : row + 1][0] for name, stack in self.outputs.items()}

    def lines(self, rows: Sequence[int] | Indices) -> list[int]:
        """Where these rows of the fit stand in the file."""
        return [self.table.line(row) for row in self.X.source_rows(np.array(rows)).tolist()]

    def failed_inputs(self) -> Array:
        """(k, d): those of the runs that were left out, with NaN where they are unknown."""
        every = attrs.evolve(self.X, without=self.failed[:0])
        parts = (rows for rows in chunks(*every.shape) if len(self.failed))
        kept = [every[rows][np.isin(np.r_[rows], self.failed)] for rows in parts]
        return np.vstack([np.empty((0, every.shape[1])), *kept])

    def attachments(self, emulator: Emulator) -> dict[str, Any]:
        """What to save with the model: `example_rows` are the lines of `held_out()`'s runs."""
        lines = np.array(self.lines(emulator.held_out().numbers))
        name = {"array": next(iter(self.outputs))} if self._is_bare else {}
        data = {"constants": self.constants, "example_rows": lines}
        data |= {"axis": self.axis} if self.axis else {}
        if self.fidelity:
            data["fidelity"] = self.fidelity[0], float(self.fidelity[1].max())
        return data | name | mesh_attachment(self.mesh)

    @property
    def _aliases(self) -> dict[str, str]:
        return {alias: name for alias, name in self.table.aliases.items() if name in self.outputs}

    @property
    def _is_bare(self) -> bool:
        return self.mesh is None and not self.axis and list(self.outputs) in (["Y"], ["y"])


def failed_rows(table: Table, outputs: Mapping[str, Column]) -> Indices:
    """The rows in which all outputs are missing, which are left out."""
    failed = rows_without(np.any, list(outputs.values()))
    if len(failed) == len(table):
        raise ValueError(f"No row of {table.source} has a value in {listed(outputs)}.")
    if len(failed):
        lines = listed(table.line(row) for row in failed[:10].tolist())
        warn(
            f"Left out {counted(len(failed), 'row')} of {len(table):,} with no outputs, as "
            f"failed runs: row {lines}{' and more' * (len(failed) > 10)}."
        )
    return failed


def stack_outputs(outputs: Mapping[str, Column], failed: Indices) -> Stack:
    parts = list(outputs.values())
    names = () if any(part.shape[1:] for part in parts) else tuple(outputs)
    return Stack(parts, parts[0].shape[1:] if len(parts) == 1 else (width(parts),), failed, names)


def _inputs(table: Table, names: Sequence[str], declared: Sequence[str], failed: Indices) -> Stack:
    scalars = scalar_columns({name: table.columns[name] for name in names})
    table = attrs.evolve(table, columns=scalars)
    columns: dict[str, Column] = {}
    categories: dict[str, tuple[str, ...]] = {}
    for name, column in scalars.items():
        if name in declared or (is_text(column) and not looks_numeric(roles.head(column).tolist())):
            codes = _categories(table, name, failed, name in declared)
            columns[name], categories[name] = coded(column, codes), tuple(codes)
        else:
            columns[name] = numbers(table, name, f", or give --categorical or --ignore '{name}'")
    check_filled(table, columns, failed, ". If the column is no input, give --ignore")
    named = table.titled or bool(categories) or not table.inputs or tuple(names) != table.inputs
    labels = tuple(categories.get(name) for name in columns)
    return Stack(list(columns.values()), (len(columns),), failed, tuple(columns) * named, labels)


def _categories(table: Table, name: str, failed: Indices, declared: bool) -> dict[str, int]:
    """The labels of the runs that finished, numbered in order. A gap is not a label."""
    used = Stack([table.columns[name]], (), failed)
    labels = {
        text: row for text, row in find_labels(used).items() if text.lower() not in ("", "nan")
    }
    spellings: dict[str, str] = {}
    for text, row in sorted(labels.items(), key=lambda item: item[1]):
        if (first := spellings.setdefault(key(text), text)) != text and not declared:
            place = table.place(int(used.source_rows(np.array([row]))[0]), name)
            raise ValueError(
                f"{place}: '{text}' is nearly '{first}'. Spell them alike or, if they are "
                f"different categories, give --categorical '{name}'."
            )
    return {text: number for number, text in enumerate(labels)}


def _weights(table: Table, name: str, failed: Indices) -> Stack:
    column = numbers(table, name)
    check_filled(table, {name: column}, failed)
    return Stack([column], (), failed)
