"""Errors against true outputs, gathered a chunk of rows at a time."""

from collections.abc import Sequence
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.wording import counted
from surrogate.emulator import Emulator
from surrogate.encoding.hashing import hash_rows
from surrogate.files.fields import Field
from surrogate.files.predictions import Batch
from surrogate.files.table import Table, chunks, warn
from surrogate.files.views import Stack


@final
@attrs.define
class Score:
    """Running sums for one field."""

    field: Field
    rows: int = 0
    squares: float = 0.0
    worst: tuple[float, int] = (-1.0, 0)  # the error, and its row
    covered: float = 0.0
    peak_squares: float = 0.0
    peaks: tuple[float, float] = (0.0, 0.0)  # true and predicted, over all rows

    def add(self, batch: Batch, truth: NDArray[Any]) -> None:
        true, predicted, *bounds = (
            self.field.of(values).reshape(len(truth), -1)
            for values in (truth, batch.centre, *batch.bounds)
        )
        errors = np.abs(predicted - true)
        self.rows += len(true)
        self.squares += float(np.mean(errors**2, axis=1).sum())
        row = int(errors.max(axis=1).argmax())
        self.worst = max(self.worst, (float(errors[row].max()), batch.rows.start + row))
        true_peaks, peaks = np.abs(true).max(axis=1), np.abs(predicted).max(axis=1)
        self.peak_squares += float(np.sum((peaks - true_peaks) ** 2))
        self.peaks = (max(self.peaks[0], true_peaks.max()), max(self.peaks[1], peaks.max()))
        if bounds:
            parts = (np.real, np.imag) if self.field.is_complex else (np.real,)
            inside = [(f(bounds[0]) <= f(true)) & (f(true) <= f(bounds[1])) for f in parts]
            self.covered += float(np.mean(inside)) * len(true)

    @property
    def peak_error(self) -> float:
        """Of a field, the RMS error of each run's largest magnitude; of a number, that of all."""
        if self.field.shape:
            return float(np.sqrt(self.peak_squares / self.rows))
        return abs(self.peaks[1] - self.peaks[0])


def score_lines(
    scores: Sequence[Score], table: Table, Y: Stack, coverage: float | None
) -> list[str]:
    """A table with a row for each field."""
    titles = ["Output", "RMSE", "Worst error", "In row", "Peak error"]
    grid = [titles + ([f"Coverage of {100 * coverage:g}% intervals"] if coverage else [])]
    for score in scores:
        worst, row = score.worst
        line = table.line(int(Y.source_rows(np.array([row]))[0]))
        figures = (f"{np.sqrt(score.squares / score.rows):.4g}", f"{worst:.4g}", str(line))
        share = f"{score.covered / score.rows:.1%}"
        grid.append([score.field.name, *figures, f"{score.peak_error:.4g}", share][: len(grid[0])])
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in grid]
    return [f"Errors on {counted(Y.shape[0], 'row')} of {table.source}", *lines]


def warn_of_seen_runs(emulator: Emulator, X: Stack) -> None:
    """The model keeps a few hundred of its training rows, which is enough to notice."""
    kept = hash_rows(emulator.validation.examples.table)
    seen = sum(int(np.isin(hash_rows(X[rows]), kept).sum()) for rows in chunks(*X.shape))
    if seen:
        warn(
            f"At least {counted(seen, 'row')} had the same inputs in training, so these errors "
            "may be too small."
        )
