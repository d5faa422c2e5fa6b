"""python check.py best.csv solves the table's first design, and prints its peak stress in MPa."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np

from surrogate.files import read_snapshots

design = next(csv.DictReader(Path(sys.argv[1]).read_text().splitlines()))
numbers = {name: f"{float(value):.10g}" for name, value in design.items()}
Path("check.inp").write_text(Path("plate.inp").read_text().format(**numbers))
subprocess.run([sys.executable, "mesh.py", numbers["r"]], check=True)
subprocess.run(["ccx", "check"], check=True, stdout=subprocess.DEVNULL)

stress = read_snapshots("check.frd", ["STRESS"]).fields["STRESS"][0]
normal, shear = stress[:, :3], stress[:, 3:]
squares = (normal - np.roll(normal, 1, axis=1)) ** 2 / 2 + 3 * shear**2
print(f"{np.sqrt(squares.sum(axis=1)).max():.1f}")
