"""The studies on which the default model is developed. `unseen.py` has those that judge it."""

import numpy as np
from engineering import Study, correlated, hypercube, integrate, levels
from scipy import special

UNIT = (0, 1)


def i_beam(x):
    height, width, web, flange, length, load = x.T
    inner = height - 2 * flange
    inertia = (width * height**3 - (width - web) * inner**3) / 12
    return load * length**3 / (48 * 2.1e5 * inertia)


def exchanger(x):
    """The duty of a counterflow heat exchanger."""
    hot, cold, area, fouling, inlet = x.T
    overall = 1 / (1 / (900 * hot**0.8) + 1 / (1400 * cold**0.8) + fouling)
    units, ratio = overall * area / (2100 * hot), 2100 * hot / (4200 * cold)
    decay = np.exp(-units * (1 - ratio))
    return (1 - decay) / (1 - ratio * decay) * 2100 * hot * (inlet - 290)


def pipe_friction(x):
    """Laminar below a Reynolds number of 2,300, and by Haaland's formula above."""
    speed, diameter, viscosity, roughness = x.T
    reynolds = speed * diameter / viscosity
    turbulent = (1.8 * np.log10((roughness / diameter / 3.7) ** 1.11 + 6.9 / reynolds)) ** -2
    return np.where(reynolds < 2300, 64 / reynolds, turbulent)


def fatigue_life(x):
    amplitude, mean, strength, notch, exponent = x.T
    return 0.5 * (notch * amplitude / (1 - mean / strength) / (1.6 * strength)) ** (-1 / exponent)


def plate_buckling(x):
    """The least of the loads of the modes."""
    aspect, thickness, transverse, stiffener = x.T[:, :, None]
    waves = np.arange(1, 7) / aspect
    loads = ((waves**2 + 1) ** 2 + stiffener * waves**4) / (waves**2 + transverse)
    return (thickness**2 * loads).min(axis=1)


def batch_yield(x):
    """Of B, in the reactions A → B → C."""
    temperature, time, first, second, catalyst = x.T
    k1 = catalyst * np.exp(first * (1 / 350 - 1 / temperature))
    k2 = 0.3 * np.exp(second * (1 / 350 - 1 / temperature))
    return k1 * time * np.exp(-k1 * time) * special.exprel((k1 - k2) * time)


def pendulum(x):
    """Its speed at a late time. Near the separatrix that turns ever faster with the inputs."""
    push, time = x.T
    start = np.array([0 * push, push])
    return integrate(lambda z: np.array([z[1], -np.sin(z[0])]), start, time / 150, 150)[1]


def snap_through(x):
    """The deflection of a shallow arch, on the branch that it reaches from rest."""
    load, rise, spring = x.T[:, :, None]
    w = np.linspace(0, 4, 801)
    excess = w * (w - rise) * (w - 2 * rise) + spring * w - load
    after = np.argmax(excess > 0, axis=1)[:, None]
    below, above = (np.take_along_axis(excess, after + k, 1) for k in (-1, 0))
    return (w[after] - 0.005 * above / (above - below))[:, 0]


def rotor(x):
    """Thrust, torque, the first frequency and the stress at the root."""
    speed, radius, chord, pitch, thickness, wind = x.T
    attack = pitch - np.arctan(wind / (0.7 * speed * radius))
    lift, pressure = 1.3 * np.tanh(4.5 * attack), (speed * radius) ** 2 * chord * radius
    frequency = np.hypot(900 * thickness * chord / radius**2, 1.1 * speed)
    thrust = pressure * lift
    torque = pressure * radius * (0.01 + 0.3 * attack**2 + 0.1 * lift)
    return np.column_stack([thrust, torque, frequency, thrust * radius / chord**3 / thickness**2])


def layered_wall(x):
    """The flux through 40 layers of lognormal conductivity."""
    modes = np.arange(1, x.shape[1] + 1)
    shapes = np.cos(np.pi * np.outer(modes, np.linspace(0, 1, 40))) / modes[:, None] ** 1.2
    return 1 / np.mean(np.linspace(0.2, 1.8, 40) * np.exp(-1.5 * (2 * x - 1) @ shapes), axis=1)


def tolerance_stack(x):
    """The miss of a chain of twelve links, whose angles are a little off."""
    angles = np.cumsum(0.3 + 0.35 * (x - 0.5), axis=1)
    return np.abs(np.sum(np.exp(1j * angles), axis=1) - (-1 + 5j))


def turbine_power(x):
    ambient, pressure, humidity, vacuum, valve, fouling = x.T
    flow = (1 + 0.05 * pressure) / (1 + 0.2 * ambient) * np.tanh(1 + 2 * valve)
    chiller = 0.04 * special.expit(30 * (ambient + 0.3 * humidity - 0.8))
    return flow * (1 - 0.1 * vacuum**2 - 0.05 * fouling * valve) + chiller


def weld_strength(x):
    current, speed, gap, gas, angle, preheat = x.T
    heat = (0.5 + current) / (0.6 + speed)
    fusion = special.expit(7 * (heat - 0.7 - 0.4 * gap))
    return fusion * (1 - 0.25 * np.maximum(heat + 0.3 * preheat - 1.3, 0)) + 0.1 * gas * angle


def manipulator(x):
    """The torque at the shoulder of an arm of three links."""
    angles, rates = np.cumsum(3 * x[:, :3], axis=1), np.cumsum(2 * x[:, 3:6] - 1, axis=1)
    centrifugal = np.sum(rates**2 * np.sin(angles - angles[:, :1]), axis=1)
    return (1 + x[:, 6]) * (np.cos(angles) @ [1.5, 1, 0.6]) - 0.5 * centrifugal


def quenching(x):
    """The temperature of a part that cools by convection and radiation."""
    start, film, emissivity, bath = x.T

    def slope(temperature):
        return -film * (temperature - bath) - emissivity * (temperature**4 - bath**4)

    return integrate(slope, start, 0.025, 120, every=2)


def footing(x):
    """The deflection of a long beam on soil under two loads."""
    stiffness, place, load, other = x.T[:, :, None]
    s = np.linspace(0, 1, 120)

    def under(at):
        reach = stiffness * np.abs(s - at)
        return np.exp(-reach) * (np.cos(reach) + np.sin(reach)) / stiffness**3

    return load * under(place) + other * under(0.8)


def plume(x):
    """Concentrations on a grid of 20 by 20 behind a stack."""
    wind, turn, height, mixing, rate = x.T[:, :, None]
    east, north = (a.ravel() for a in np.meshgrid(np.linspace(1, 4, 20), np.linspace(-1, 1, 20)))
    variance = mixing * east / wind
    return rate / wind / variance * np.exp(-((north - turn * east) ** 2 + height**2) / variance / 2)


def random_rod(x):
    """The temperature along a rod of lognormal conductivity."""
    s, modes = np.linspace(0, 1, 80), np.arange(1, x.shape[1] + 1)[:, None]
    resistance = np.exp((2 * x - 1) @ (np.sin(np.pi * modes * s) / modes))
    total, moment = np.cumsum(resistance, axis=1), np.cumsum(resistance * s, axis=1)
    return total * moment[:, -1:] / total[:, -1:] - moment


def wake_profile(x):
    """Speeds behind an aerofoil, whose wake widens abruptly at stall."""
    attack, camber, speed = x.T[:, :, None]
    s, stalled = np.linspace(-1, 1, 60), attack > 0.55 + 0.2 * camber + 0.1 * speed**2
    width = np.where(stalled, 0.3 + 0.3 * attack, 0.12 + 0.05 * attack**2)
    return (1 + speed) * (1 - (0.3 + 0.3 * stalled) * np.exp(-(((s + 0.1 * camber) / width) ** 2)))


BEAM = [(200, 500), (100, 250), (5, 12), (8, 20), (2000, 6000), (1e4, 5e4)]
EXCHANGER = [(0.3, 1.5), (1, 3), (2, 12), (1e-5, 1e-3, "log"), (330, 420)]
PIPE = [(0.1, 3, "log"), (0.01, 0.1), (1e-6, 1e-5, "log"), (1e-6, 1e-3, "log")]
FATIGUE = [(150, 260), (0, 150), (700, 900), (1.2, 1.7), (0.14, 0.18)]
BATCH = [(320, 390), (0.2, 4), (4000, 7000), (6000, 9000), (0.5, 2)]
ROTOR = [(30, 60), (1, 2), (0.1, 0.25), (0.15, 0.4), (0.08, 0.16), (0, 6)]
PLUME = [(1, 3), (-0.1, 0.1), (0.1, 0.4), (0.05, 0.15), (1, 2)]
QUENCH = [(0.9, 1.3), (0.1, 3, "log"), (0.2, 0.9), (0.28, 0.4)]
STUDIES = {
    "I-beam, 25 runs": Study(i_beam, BEAM, 25, hypercube),
    "I-beam, mesh noise": Study(i_beam, BEAM, 90, noise=0.01),
    "exchanger": Study(exchanger, EXCHANGER, 60, hypercube),
    "exchanger, failed runs": Study(exchanger, EXCHANGER, 250, failures=0.03),
    "pipe friction": Study(pipe_friction, PIPE, 300),
    "fatigue life": Study(fatigue_life, FATIGUE, 80, hypercube),
    "plate buckling": Study(plate_buckling, [(0.7, 4), (1, 1.3), (0, 0.3), (0, 2)], 200),
    "batch yield, 45 runs": Study(batch_yield, BATCH, 45, hypercube),
    "batch yield, 1,500 runs": Study(batch_yield, BATCH, 1500),
    "pendulum": Study(pendulum, [(1.7, 2.2), (9, 11)], 400),
    "snap-through": Study(snap_through, [(0.05, 1.2), (0.9, 1.3), (0, 0.3)], 250),
    "rotor, four outputs": Study(rotor, ROTOR, 100, hypercube),
    "layered wall, 50 inputs": Study(layered_wall, [UNIT] * 50, 300),
    "tolerance stack": Study(tolerance_stack, [UNIT] * 12, 150),
    "turbine, plant data": Study(turbine_power, [UNIT] * 6, 6000, correlated, noise=0.2),
    "weld tests": Study(weld_strength, [UNIT] * 6, 500, levels, noise=0.15),
    "weld tests, 40 runs": Study(weld_strength, [UNIT] * 6, 40, levels, noise=0.1),
    "manipulator": Study(manipulator, [UNIT] * 7, 3000, noise=0.1),
    "quenching (curve)": Study(quenching, QUENCH, 40, hypercube),
    "quenching, measured (curve)": Study(quenching, QUENCH, 150, noise=0.05),
    "footing (curve)": Study(footing, [(4, 7), (0.3, 0.5), (1, 2), (0, 1)], 70),
    "plume (field)": Study(plume, PLUME, 120),
    "random rod, 20 inputs (curve)": Study(random_rod, [UNIT] * 20, 600),
    "stalling wake (curve)": Study(wake_profile, [UNIT] * 3, 200),
}
