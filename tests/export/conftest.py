import ctypes
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O0"]


class Compiled:
    """An exported source, compiled with no warning, and called on arrays."""

    def __init__(self, source, *flags):
        binary = source.with_suffix(".so")
        command = ["cc", *STRICT, *flags, "-shared", "-fPIC", source, "-o", binary, "-lm"]
        run = subprocess.run(command, capture_output=True, text=True)
        assert not run.returncode and not run.stderr, run.stderr[:2000]
        self.library, self.name = ctypes.CDLL(str(binary)), source.stem

    def call(self, function, *arguments):
        given = [a.ctypes if isinstance(a, np.ndarray) else a for a in arguments]
        return getattr(self.library, f"{self.name}_{function}")(*given)

    def predict(self, x, outputs):
        y = np.empty((len(x), outputs))
        self.call("predict_batch", ctypes.c_long(len(x)), np.ascontiguousarray(x, float), y)
        return y

    def gradient(self, x, outputs):
        slopes = np.empty((len(x), outputs, x.shape[1]))
        for row, own in zip(np.ascontiguousarray(x, float), slopes, strict=True):
            self.call("gradient", row, own)
        return slopes


def in_onnxruntime(path, **inputs):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(["y"], inputs)[0]


def flat(values):
    """A row for each run, with a complex number as its two parts."""
    return np.ascontiguousarray(values).reshape(len(values), -1).view(float)


def assert_within(found, expected, share):
    known = expected[np.isfinite(expected)]
    scale = np.ptp(known) + 1e-3 * np.abs(known).max() + 1e-3
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * scale)


@pytest.fixture(scope="session")
def compiled():
    return Compiled


@pytest.fixture(scope="session")
def run_onnx():
    return in_onnxruntime


@pytest.fixture(scope="session")
def assert_exports(tmp_path_factory):
    """That C and ONNX give the model's predictions, and C its gradient."""

    def check(model, table, X=None, **options):
        folder, X = tmp_path_factory.mktemp("export"), table if X is None else X
        written = model.export(folder / "model.c", **options)
        model.export(folder / "model.onnx", **options)
        y = flat(getattr(model, "predict_proba", model.predict)(X, **options))
        code, allowed = Compiled(written.files[0]), max(1e-9, 2 * written.deviation)
        assert written.deviation < 1e-6
        assert_within(code.predict(table, y.shape[1]), y, allowed)
        assert_within(in_onnxruntime(folder / "model.onnx", x=table), y, allowed)
        if hasattr(model, "gradient"):
            slopes = np.stack(
                [flat(g) for g in np.moveaxis(model.gradient(X, **options), -1, 0)], 2
            )
            assert_within(code.gradient(table, y.shape[1]), slopes, 1e-6)
        return code

    return check


@pytest.fixture(autouse=True)
def quick_and_strict_compiler(monkeypatch):
    monkeypatch.setenv("CFLAGS", " ".join(STRICT))
