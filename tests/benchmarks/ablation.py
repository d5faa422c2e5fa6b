"""Errors and times on the development studies, beside those of an earlier run.

python tests/benchmarks/ablation.py after.json [--against before.json] [--refiner NAME] [WORD ...]

Switch a stage off in the source, and run it again. Words pick the studies that contain them.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from development import STUDIES
from engineering import relative_error

from surrogate import Surrogate

NEGLIGIBLE = 1e-4  # errors below it count alike


def measure(study, refiner, seed):
    x, y, new, true = study.draw(seed)
    began = time.process_time()
    model = Surrogate(refiner, n_jobs=1).fit(x, y)
    seconds = time.process_time() - began
    return max(relative_error(model.predict(new), true), NEGLIGIBLE), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--against", type=Path)
    parser.add_argument("--refiner", default="auto")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    before = json.loads(options.against.read_text()) if options.against else {}
    results, ratios = {}, []
    for name in (name for name in STUDIES if any(word in name for word in options.words)):
        for seed in range(options.seeds):
            key = f"{name}, draw {seed}"
            results[key] = error, seconds = measure(STUDIES[name], options.refiner, seed)
            ratios.append(np.divide(results[key], before.get(key, results[key])))
            print(f"{key:40}{error:9.2g}{seconds:7.2f} s", *(f"{r:7.2f}" for r in ratios[-1]))
    options.results.write_text(json.dumps(results))
    errors, times = zip(*ratios, strict=True)
    print(f"Over the earlier run: error {geometric_mean(errors):.3f}, at worst {max(errors):.2f};")
    print(f"time {geometric_mean(times):.2f}")
