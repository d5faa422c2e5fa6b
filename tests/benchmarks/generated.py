"""Generated problems for the accuracy benchmark. None of them comes from a file."""

import numpy as np
from scipy import stats

from surrogate import problems


def box(*ranges):
    low, high = np.array(ranges, dtype=float).T
    return lambda count, rng: rng.uniform(low, high, (count, len(low)))


def unit(width):
    return box(*[(0, 1)] * width)


def borehole(x):
    rw, r, tu, hu, tl, hl, length, kw = x.T
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def piston(x):
    mass, area, volume, spring, pressure, ambient, filling = x.T
    force = pressure * area + 19.62 * mass - spring * volume / area
    gas = pressure * volume / filling * ambient
    swept = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / swept**2))


def robot_arm(x):
    angles, lengths = np.cumsum(2 * np.pi * x[:, :4], axis=1), x[:, 4:]
    return np.abs(np.sum(lengths * np.exp(1j * angles), axis=1))


def ridge(x):
    first, second = (x - 0.5) @ np.cos(np.arange(20)), (x - 0.5) @ np.sin(np.arange(20) ** 2)
    return np.sin(1.5 * first) + 0.3 * first * np.tanh(second)


def kinks(x):
    weights = np.array([0, 1, 4.5, 9, 99, 99])
    return np.prod((np.abs(4 * x - 2) + weights) / (1 + weights), axis=1)


def decades(count, rng):
    return np.column_stack([10 ** rng.uniform(-4, 0, count), rng.uniform(0.5, 2, (count, 2))])


def boundary_layer(x):
    s, (diffusion, wind, source) = np.linspace(0, 1, 200) ** 0.3, x.T[:, :, None]
    peclet = wind / diffusion
    return source / wind * (s - (np.exp(peclet * (s - 1)) - np.exp(-peclet)) / -np.expm1(-peclet))


def moving_front(x):
    s, (speed, width, height, tilt) = np.linspace(0, 1, 300), x.T[:, :, None]
    front = 0.2 + 0.4 * speed + 0.2 * speed * tilt
    return (1 + height) * np.tanh((s - front) / (0.01 + 0.04 * width)) + tilt * s


def resonance(x):
    frequency, (stiffness, mass, damping) = np.linspace(0.5, 2, 150), x.T[:, :, None]
    spring = 1 + stiffness - (0.8 + 0.4 * mass) * frequency**2
    return 1 / np.hypot(spring, (0.05 + 0.2 * damping) * frequency)


def curved_jump(x):
    s, (a, b, c) = np.linspace(0, 1, 100), x.T[:, :, None]
    beyond = b > 0.3 + 0.4 * a**2 + 0.1 * c
    return np.where(beyond, (1 + a) * np.sin(np.pi * s * (1 + c)), b * np.cos(3 * s + a) - 1)


def mixed_outputs(x):
    a, b, c, d, e = x.T
    return np.column_stack([np.sin(5 * a) * b, np.sqrt(c + 0.02) + d, 2 * np.abs(e - 0.4) + a / 3])


def correlated(count, rng):
    return stats.norm.cdf(rng.standard_normal((count, 6)) * 0.4 + rng.standard_normal((count, 1)))


def ratios(x):
    return np.log(1 + 3 * x[:, 0]) * np.cos(2 * x[:, 1]) + 4 * (x[:, 2] - x[:, 3]) ** 2 + x[:, 4]


def switches(x):
    on = x > np.linspace(0.3, 0.7, 6)
    return on[:, 0] * on[:, 1] + 2.0 * on[:, 2] * ~on[:, 3] + 1.0 * (on[:, 4] ^ on[:, 5])


def two_peaks(x):
    peaks = [np.exp(-np.sum((x - centre) ** 2, axis=1) / width) for centre, width in PEAKS]
    return peaks[0] - 0.7 * peaks[1]


PEAKS = [(0.3, 0.1), (0.75, 0.04)]
BOREHOLE = box(
    *[(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110)],
    *[(63.1, 116), (700, 820), (1120, 1680), (9855, 12_045)],
)
PISTON = box(
    *[(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000)],
    *[(90_000, 110_000), (290, 296), (340, 360)],
)
# name: (function, inputs, rows, noise as a share of the spread, share of runs that went wrong)
PROBLEMS = {
    "borehole, 40 runs": (borehole, BOREHOLE, 40, 0, 0),
    "borehole, 200 runs": (borehole, BOREHOLE, 200, 0, 0),
    "piston": (piston, PISTON, 150, 0, 0),
    "piston, 5% noise": (piston, PISTON, 400, 0.05, 0),
    "piston, 2% bad runs": (piston, PISTON, 400, 0, 0.02),
    "Ishigami": (problems.ishigami, box(*[(-np.pi, np.pi)] * 3), 150, 0, 0),
    "robot arm": (robot_arm, unit(8), 800, 0, 0),
    "ridge in 20 inputs": (ridge, unit(20), 400, 0, 0),
    "kinks": (kinks, unit(6), 400, 0, 0),
    "correlated inputs, 20% noise": (ratios, correlated, 300, 0.2, 0),
    "three unlike outputs": (mixed_outputs, unit(5), 150, 0, 0),
    "six switches": (switches, unit(6), 600, 0.02, 0),
    "two peaks, 30 runs": (two_peaks, unit(2), 30, 0, 0),
    "KO-3": (problems.kraichnan_orszag, unit(2), 600, 0, 0),
    "boundary layer (field)": (boundary_layer, decades, 100, 0, 0),
    "moving front (field)": (moving_front, unit(4), 200, 0, 0),
    "moving front, 10% noise (field)": (moving_front, unit(4), 200, 0.1, 0),
    "resonance (field)": (resonance, unit(3), 120, 0, 0),
    "curved jump (field)": (curved_jump, unit(3), 400, 0, 0),
}


def observe(name, y, rng):
    """Exact outputs as they are seen: with the problem's noise and its bad runs."""
    *_, noise, bad = PROBLEMS[name]
    sizes = np.where(rng.random(len(y)) < bad, 2.0, noise).reshape(-1, *[1] * (y.ndim - 1))
    return y + sizes * y.std(axis=0) * rng.standard_normal(y.shape)


def make(name, seed=0, test_rows=2000):
    """Training inputs and observed outputs, then test inputs and their exact outputs."""
    function, draw, rows, *_ = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    x = draw(rows + test_rows, rng)
    y = function(x)
    return x[:rows], observe(name, y[:rows], rng), x[rows:], y[rows:]
