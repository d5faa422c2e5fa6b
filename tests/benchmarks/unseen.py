"""The studies that judge the default model. Develop on `development.py`, never on these."""

import numpy as np
from engineering import Study, correlated, hypercube, integrate, levels
from scipy import special

UNIT = (0, 1)


def coil_spring(x):
    """Its shear stress, with Wahl's factor."""
    wire, coil, load, pitch = x.T
    index = coil / wire
    wahl = (4 * index - 1) / (4 * index - 4) + 0.615 / index
    return 8 * load * coil * wahl * np.cos(pitch) / (np.pi * wire**3)


def fin(x):
    """The heat that a rectangular fin gives off."""
    length, thickness, width, conductivity, film, excess = x.T
    area, perimeter = thickness * width, 2 * (thickness + width)
    rate = np.sqrt(film * perimeter / (conductivity * area))
    return excess * conductivity * area * rate * np.tanh(rate * (length + thickness / 2))


def bearing_capacity(x):
    """Of a strip footing, by Vesic's factors."""
    friction, cohesion, weight, depth, width = x.T
    slope = np.tan(friction)
    surcharge = np.exp(np.pi * slope) * np.tan(np.pi / 4 + friction / 2) ** 2
    soil = depth * surcharge + width * (surcharge + 1) * slope
    return cohesion * (surcharge - 1) / slope + weight * soil


def nozzle_flow(x):
    """It chokes below the critical ratio of pressures."""
    supply, back, temperature, gamma, area = x.T
    ratio = np.maximum(back / supply, (2 / (gamma + 1)) ** (gamma / (gamma - 1)))
    flux = 2 * gamma / (gamma - 1) * (ratio ** (2 / gamma) - ratio ** (1 + 1 / gamma))
    return area * supply * np.sqrt(flux / temperature)


def crack_growth(x):
    """Cycles to fracture, by Paris's law."""
    stress, flaw, toughness, exponent, shape = x.T
    critical, power = (toughness / (shape * stress)) ** 2 / np.pi, 1 - exponent / 2
    rate = 1e-11 * (shape * stress * np.sqrt(np.pi)) ** exponent
    return (critical**power - flaw**power) / (power * rate)


def tuned_damper(x):
    """The highest amplitude over a band of frequencies."""
    mass, tuning, damping, own = x.T[:, :, None]
    w = np.linspace(0.6, 1.4, 400)
    link = mass * (tuning**2 + 2j * damping * tuning * w)
    stiffness = 1 - w**2 + 2j * own * w + link - link**2 / (link - mass * w**2)
    return np.max(1 / np.abs(stiffness), axis=1)


def projectile(x):
    """Its height after four seconds, under drag and wind."""
    speed, angle, drag, wind, spin = x.T

    def slope(state):
        u, v = state[0] - wind, state[1]
        loss = drag * np.hypot(u, v)
        return np.array([-loss * u - spin * v, -loss * v + spin * u - 9.81, v])

    start = np.array([speed * np.cos(angle), speed * np.sin(angle), 0 * speed])
    return integrate(slope, start, 0.1, 40)[2]


def double_well(x):
    """Where a buckled beam is, some time after a knock."""
    knock, damping = x.T

    def slope(state):
        return np.array([state[1], state[0] - state[0] ** 3 - damping * state[1]])

    return integrate(slope, np.array([1 + 0 * knock, knock]), 0.08, 150)[0]


def reactor_ignition(x):
    """The steady conversion of a stirred tank that starts cold."""
    damkohler, heating, cooling = x.T[:, :, None]
    c = np.linspace(0, 1, 1001)
    excess = c - damkohler * (1 - c) * np.exp(heating * c / (1 + cooling))
    after = np.argmax(excess > 0, axis=1)[:, None]
    below, above = (np.take_along_axis(excess, after + k, 1) for k in (-1, 0))
    return (c[after] - 0.001 * above / (above - below))[:, 0]


def motor(x):
    """Torque, efficiency and the temperature of the winding."""
    current, speed, turns, gap, length, cooling = x.T
    flux = np.tanh(1.2 / (1 + 4 * gap) + 0.1 * current * turns)
    torque = flux * current * turns * length
    loss = 0.04 * (current * turns) ** 2 * (length + 0.4) + 0.02 * flux**2 * speed**1.6 * length
    efficiency = torque * speed / (torque * speed + loss)
    return np.column_stack([torque, efficiency, 40 + 200 * loss / np.sqrt(cooling + 0.2 * speed)])


def shear_building(x):
    """The first frequency of twenty storeys, from their stiffnesses and masses."""
    stiffness, mass = x[:, :20], x[:, 20:]
    drift = np.eye(20) - np.eye(20, k=-1)
    matrix = np.einsum("ki,nk,kj->nij", drift, stiffness, drift)
    return np.sqrt(np.linalg.eigvalsh(matrix / np.sqrt(mass[:, None] * mass[..., None]))[:, 0])


def coating(x):
    """The reflectance of ten layers, from their phase thicknesses."""
    admittance = 1.5
    for phase, index in zip(x.T, [1.4, 2.1] * 5, strict=True):
        cos, sin = np.cos(phase), 1j * np.sin(phase)
        admittance = index * (admittance * cos + index * sin) / (index * cos + admittance * sin)
    return np.abs((1 - admittance) / (1 + admittance)) ** 2


def chiller(x):
    """Its electric power."""
    load, outside, supply, flow, humidity = x.T
    lift = 15 + 18 * outside + 5 * humidity * outside - 6 * supply + 6 * load / (0.5 + flow)
    return lift * (0.2 + 0.3 * load + 0.5 * load**2) + 3 * flow**3


def tool_wear(x):
    speed, feed, depth, hardness, coolant = x.T
    heat = (0.5 + speed) ** 1.5 * (0.5 + feed) ** 0.6 * (1 - 0.3 * coolant)
    built_up_edge = 0.4 * np.exp(-((speed / 0.25) ** 2)) * (1 - hardness)
    return heat * (0.6 + hardness) * (1 + 0.3 * depth) + built_up_edge


def tyre(x):
    """The side force, by the magic formula."""
    slip, load, camber, pressure, grip, braking, wear, speed = x.T
    angle = (4 + 4 * pressure - 2 * load + wear) * (0.6 * slip - 0.3 + 0.04 * camber)
    peak = (0.5 + load) * (0.6 + 0.5 * grip) * (1 - 0.1 * speed) * np.sqrt(1 - 0.8 * braking**2)
    return peak * np.sin(1.6 * np.arctan(2 * angle - 0.6 * (2 * angle - np.arctan(2 * angle))))


def discharge(x):
    """The voltage of a cell."""
    current, resistance, capacity, lag = x.T[:, :, None]
    t = np.linspace(0, 1, 90)
    charge = 1 - 0.65 * current * t / capacity
    rest = 3.3 + 0.8 * charge**2 - 0.6 * np.exp(-8 * charge)
    return rest - current * resistance * (1.6 - 0.6 * np.exp(-t / lag))


def step_response(x):
    """Of a PI controller on a plant with two lags."""
    gain, reset, slow, fast = x.T

    def slope(state):
        total, inner, output = state
        drive = gain * (1 - output + total / reset)
        return np.array([1 - output, (drive - inner) / fast, (inner - output) / slow])

    return integrate(slope, np.zeros((3, len(x))), 0.05, 200, every=2)[2]


def wells(x):
    """The drawdown on a grid of 20 by 20 around two wells, by Theis's solution."""
    first, second, transmissivity, storage, place = x.T[:, :, None]
    east, north = (a.ravel() for a in np.meshgrid(*[np.linspace(0, 1, 20)] * 2))

    def well(a, b):
        return special.exp1(((east - a) ** 2 + (north - b) ** 2 + 0.02) * storage / transmissivity)

    return (first * well(0.3, 0.3) + second * well(place, 0.7)) / transmissivity


def tapered_beam(x):
    """The deflection of a cantilever, from the depths of its sixteen segments."""
    curvature = np.linspace(1, 0, 64) ** 2 / np.repeat(x, 4, axis=1) ** 3
    return np.cumsum(np.cumsum(curvature, axis=1), axis=1) / 64**2


def stick_slip(x):
    """The shear along a joint, which drops to sliding friction once its bond breaks."""
    pull, stiffness, bond = x.T[:, :, None]
    s = np.linspace(0, 1, 70)
    bonded = pull * stiffness * np.cosh(stiffness * s) / np.sinh(stiffness)
    return np.where(bonded[:, -1:] < bond, bonded, 0.2 * bond * (1 + 0.5 * pull * s))


SPRING = [(2, 5), (20, 40), (100, 500), (0.05, 0.2)]
FIN = [(0.02, 0.1), (0.001, 0.004), (0.03, 0.1), (20, 400, "log"), (10, 200, "log"), (20, 80)]
SOIL = [(0.35, 0.7), (0, 30), (16, 21), (0.5, 2), (1, 4)]
NOZZLE = [(1.2, 3), (0.8, 1.1), (280, 600), (1.2, 1.67), (1, 1.5)]
CRACK = [(80, 200), (1e-4, 2e-3, "log"), (40, 90), (2.8, 3.4), (1, 1.3)]
DAMPER = [(0.02, 0.1), (0.8, 1.1), (0.05, 0.25), (0.01, 0.04)]
SHOT = [(30, 80), (0.4, 1.3), (0.001, 0.03, "log"), (-10, 10), (-0.1, 0.1)]
MOTOR = [(0.5, 2), (0.3, 3), (1, 2), (0.05, 0.3), (0.8, 1.5), (0.2, 1)]
CELL = [(0.5, 1.5), (0.03, 0.15), (1, 1.4), (0.02, 0.3, "log")]
LOOP = [(0.5, 3), (1, 4), (1, 3), (0.2, 0.8)]
WELLS = [(1, 3), (0, 2), (0.5, 3, "log"), (0.5, 3), (0.5, 0.8)]
STUDIES = {
    "coil spring, 20 runs": Study(coil_spring, SPRING, 20, hypercube),
    "fin": Study(fin, FIN, 70, hypercube),
    "fin, failed runs": Study(fin, FIN, 300, failures=0.02),
    "bearing capacity, mesh noise": Study(bearing_capacity, SOIL, 60, noise=0.02),
    "choked nozzle": Study(nozzle_flow, NOZZLE, 150),
    "crack growth": Study(crack_growth, CRACK, 100, hypercube),
    "tuned damper": Study(tuned_damper, DAMPER, 200),
    "projectile, 40 runs": Study(projectile, SHOT, 40, hypercube),
    "projectile, 2,000 runs": Study(projectile, SHOT, 2000),
    "double well": Study(double_well, [(0.2, 1.4), (0.15, 0.4)], 400),
    "reactor ignition": Study(reactor_ignition, [(0.02, 0.12), (7, 10), (0, 0.4)], 250),
    "motor, three outputs": Study(motor, MOTOR, 90, hypercube),
    "building, 40 inputs": Study(shear_building, [(0.5, 1.5)] * 40, 250),
    "coating, 10 inputs": Study(coating, [(0.9, 1.7)] * 10, 400),
    "chiller, plant data": Study(chiller, [UNIT] * 5, 5000, correlated, noise=0.15),
    "tool wear tests": Study(tool_wear, [UNIT] * 5, 300, levels, noise=0.2),
    "tool wear tests, 30 runs": Study(tool_wear, [UNIT] * 5, 30, levels, noise=0.1),
    "tyre rig": Study(tyre, [UNIT] * 8, 2500, noise=0.05),
    "discharge (curve)": Study(discharge, CELL, 35, hypercube),
    "discharge, measured (curve)": Study(discharge, CELL, 120, noise=0.05),
    "step response (curve)": Study(step_response, LOOP, 80),
    "wells (field)": Study(wells, WELLS, 100),
    "tapered beam, 16 inputs (curve)": Study(tapered_beam, [(0.6, 1.4)] * 16, 400),
    "slipping joint (curve)": Study(stick_slip, [(0.3, 1.5), (1, 4), (2, 4)], 200),
}
