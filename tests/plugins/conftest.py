import pytest

from surrogate.runtime.executor import serial_blas


@pytest.fixture(scope="module", autouse=True)
def blas_as_in_a_fit():
    """These tests call components directly. `Surrogate.fit` would hold BLAS to one thread."""
    with serial_blas():
        yield
