import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    stateful_step_count=12,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rough_reports(monkeypatch):
    """Without what takes most of their time. The test in a browser sees a real one."""
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.ticker import AutoLocator

    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda engine, figure: None)
    monkeypatch.setattr(AutoLocator, "__call__", lambda locator: [])  # numbers along the axes
    monkeypatch.setattr("surrogate.plots.raster.PIXELS", (60, 40))
    monkeypatch.setattr("surrogate.analysis.sensitivity.VALUES", 1 << 16)
    monkeypatch.setattr("surrogate.analysis.sensitivity.LOG2_BACKGROUNDS", (3, 2))
