"""The sizes of cells, against VTK's."""

import meshio
import numpy as np
import pytest
import pyvista

from surrogate.files import Mesh

CUBE = np.array([[x, y, z] for z in (0, 1) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]], float)
POINTS = np.vstack([CUBE, [0.5, 0.5, 1]]) @ np.random.default_rng(0).normal(size=(3, 3))
CELLS = {
    "line": [0, 6], "triangle": [0, 1, 6], "quad": [0, 1, 2, 3], "tetra": [0, 1, 3, 4],
    "pyramid": [0, 1, 2, 3, 8], "wedge": [0, 1, 3, 4, 5, 7], "hexahedron": range(8),
}  # fmt: skip


@pytest.mark.parametrize("kind", CELLS)
def test_an_affine_cell_is_exact(kind):
    cells = ((kind, np.array([CELLS[kind]])),)
    found = pyvista.from_meshio(meshio.Mesh(POINTS, cells)).compute_cell_sizes()
    expected = sum(abs(found[name]) for name in ("Length", "Area", "Volume"))
    measures = Mesh(POINTS, cells, {}).measures
    assert measures["cell"] == pytest.approx(expected)
    assert measures["point"].sum() == pytest.approx(expected[0])


def test_facets_beside_solids_weigh_nothing():
    cells = tuple((kind, np.array([CELLS[kind]])) for kind in ("quad", "hexahedron"))
    assert Mesh(CUBE, cells, {}).measures["cell"] == pytest.approx([0, 1])
