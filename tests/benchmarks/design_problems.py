"""Design problems from the literature. A solver gives the cost, then terms that must be ≤ 0."""

import numpy as np


def camel(x):
    a, b = x
    return [(4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2]


def goldstein_price(x):
    a, b = x
    first = 19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return [(1 + (a + b + 1) ** 2 * first) * (30 + (2 * a - 3 * b) ** 2 * second)]


def rosenbrock(x):
    return [1 + np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)]


def styblinski_tang(x):
    return [np.sum(x**4 - 16 * x**2 + 5 * x) / 2]


def wells(x):
    centres = np.array([[2, 7, 3, 6, 4], [8, 3, 7, 2, 6], [5, 5, 8, 8, 1]]) / 10
    return [-np.exp(-np.sum((x - centres) ** 2, axis=1) * [5, 4, 3]) @ [3, 2.4, 1.8]]


def gramacy(x):
    a, b = x
    return [a + b, 1.5 - a - 2 * b - np.sin(2 * np.pi * (a**2 - 2 * b)) / 2, a**2 + b**2 - 1.5]


def spring(x):
    d, D, n = x
    shear = (4 * D**2 - d * D) / (12566 * (D * d**3 - d**4)) + 1 / (5108 * d**2)
    surge = 140.45 * d / (D**2 * n)
    return [(n + 2) * D * d**2, 1 - D**3 * n / (71785 * d**4), shear - 1, 1 - surge]


def truss(x):
    a, b = x
    stiffness = np.sqrt(2) * a**2 + 2 * a * b
    stresses = (np.sqrt(2) * a + b) / stiffness, b / stiffness, 1 / (a + np.sqrt(2) * b)
    return [100 * (np.sqrt(8) * a + b), *(stress - 1 for stress in stresses)]


def speed_reducer(x):
    b, m, z, l1, l2, d1, d2 = x
    mass = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934) - 1.508 * b * (d1**2 + d2**2)
    mass += 7.4777 * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2)
    first = np.sqrt((745 * l1 / (m * z)) ** 2 + 16.9e6) / (110 * d1**3)
    second = np.sqrt((745 * l2 / (m * z)) ** 2 + 157.5e6) / (85 * d2**3)
    return [mass, first - 1, second - 1, 5 * m / b - 1, (1.1 * d2 + 1.9) / l2 - 1]


def stepped_beam(x):
    """The least sum of x under Σ c / x² ≤ 1 is (Σ c^(1/3))^(3/2)."""
    return [np.sum(x), np.arange(1, 11) @ x**-2.0 - 1]


REDUCER = [(2.6, 3.6), (0.7, 0.8), (17, 28, "int"), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
PROBLEMS = {  # the solver, its bounds, the runs, and the optimum
    "Six-hump camel": (camel, [(-3, 3), (-2, 2)], 35, -1.0316285),
    "Goldstein-Price": (goldstein_price, [(-2, 2)] * 2, 50, 3),
    "Rosenbrock": (rosenbrock, [(-2, 2)] * 3, 70, 1),
    "Styblinski-Tang": (styblinski_tang, [(-5, 5)] * 3, 60, -117.498497),
    "Three wells": (wells, [(0, 1)] * 5, 60, -3.542879),
    "Gramacy's toy": (gramacy, [(0, 1)] * 2, 30, 0.599788),
    "Spring": (spring, [(0.05, 0.2), (0.25, 1.3), (2, 15)], 50, 0.0126652),
    "Three-bar truss": (truss, [(0.01, 1)] * 2, 25, 263.89584),
    "Speed reducer": (speed_reducer, REDUCER, 45, 2994.4711),
    "Stepped beam": (stepped_beam, [(2, 30)] * 10, 80, np.cbrt(np.arange(1, 11)).sum() ** 1.5),
}
