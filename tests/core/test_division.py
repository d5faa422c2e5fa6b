"""Telling the quantities in one array apart, and leaving a single field whole."""

import numpy as np
import pytest

from surrogate.encoding.division import divide
from surrogate.encoding.snapshots import SnapshotMatrix

RNG = np.random.default_rng(0)
X, S, SHUFFLED = RNG.random((60, 3)), np.linspace(0, 1, 100), RNG.permutation(100)
A, B, C = X.T[:, :, None]
TEMPERATURE = 300 + 50 * A * np.exp(-(((S - B) / 0.3) ** 2))
PRESSURE = 1e5 + 300 * C * (1 - S) * (1 + A)
U, V = np.sin(3 * S * B + C), C * np.cos(5 * S * A)
GRID = A[..., None] * np.sin(3 * S[::5, None] * B[..., None]) * S[::5] + C[..., None] * S[::5] ** 2
EAST, NORTH = (each.ravel() for each in np.meshgrid(1 + 3 * S[::5], 2 * S[::5] - 1))
WIDTH = (0.05 + 0.1 * B) * EAST / (1 + 2 * C)
PLUME = np.exp(-((NORTH - 0.1 * A * EAST) ** 2 + 0.06) / WIDTH / 2) / WIDTH


def columns(y):
    quantities = divide(SnapshotMatrix.of(y), None, {}, None).quantities
    return [quantity.columns.tolist() for quantity in quantities]


@pytest.mark.parametrize("order", [slice(None), SHUFFLED], ids=["curves", "unordered nodes"])
@pytest.mark.parametrize(
    "join",
    [
        np.hstack,
        lambda fields: np.stack(fields, axis=1),
        lambda fields: np.stack(fields, axis=2),
        lambda fields: np.stack(fields, axis=2).reshape(len(fields[0]), -1),
    ],
    ids=["end to end", "stacked", "last axis", "interleaved"],
)
def test_unlike_fields_are_told_apart(join, order):
    labels = join([np.full((1, 100), number) for number in range(3)]).ravel()
    y = join([field[:, order] for field in (TEMPERATURE, PRESSURE, U)])
    y[5], y[9, 2] = -999, np.nan
    assert columns(y) == [np.flatnonzero(labels == number).tolist() for number in range(3)]


def test_curves_of_like_size_are_told_apart_by_the_step_between_them():
    assert columns(np.hstack([U, V])) == [list(range(100)), list(range(100, 200))]


def test_a_boundary_is_exact_where_only_a_sample_of_the_nodes_is_compared():
    s = np.random.default_rng(1).random(3001)
    y = np.hstack([np.sin(s * B + C), 1e3 * (A + B * s[:2002])])
    assert list(map(len, columns(y))) == [3001, 2002]


def test_numbers_beside_a_field_stand_alone():
    y = np.hstack([1e3 * A * B, 40 + C**2, U[:, SHUFFLED], 1e-6 * np.exp(A)])
    assert list(map(len, columns(y))) == [1, 1, 100, 1]


def test_many_numbers_of_unlike_units_are_no_field():
    rng = np.random.default_rng(1)
    assert len(columns(np.sin(X @ rng.normal(size=(3, 30))) * 10 ** rng.uniform(-3, 5, 30))) == 30


FIELDS = {
    "shock": np.where(0.3 + 0.4 * A > S, 2 + B * S, 1 + C),
    "moving bump": np.exp(-(((S - A) / 0.025) ** 2)),
    "quiet corner": np.hstack([0.03 * (U[:, :1] + 0.5 * A), U[:, [0]], U[:, SHUFFLED]]),
    "decay": np.exp(-20 * S * (1 + A)),
    "coarse decay": np.exp(-12 * S[::5] * (1 + A)),
    "unordered decay": np.exp(-12 * S * (1 + A))[:, SHUFFLED],
    "from zero": A * S**4 + B * S**3,
    "round-off at the end": (1 + A) * np.sin(np.pi * S) + B * np.sin(2 * np.pi * S),
    "fixed ends": np.where(S % 1 == 0, 0, TEMPERATURE),
    "resonance": 1 / np.abs(1 - (3 * S / (1 + A)) ** 2 + 0.02j * S),
    "wrapped phase": np.angle(np.exp(-1j * (9 * S * (1 + 0.4 * A) + B))),
    "noise": RNG.normal(size=(60, 100)),
    "vector": np.stack([U, V], axis=2),
    "grid": GRID,
    "flat grid": GRID.reshape(60, -1),
    "flat plume": PLUME,
    "narrow grid": GRID[:, :, :8].reshape(60, -1),
    "diverged run": np.vstack([1e12 * RNG.normal(size=100), U]),
    "marked cells": np.where(RNG.random(U.shape) < 0.03, -999, U),
}


@pytest.mark.parametrize("name", FIELDS)
def test_one_field_stays_whole(name):
    assert len(columns(FIELDS[name])) == 1
