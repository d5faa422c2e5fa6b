"""From a file back to the estimator that saved it."""

import os
from typing import Any

from surrogate.emulator.emulator import read_model
from surrogate.estimators.classifier import SurrogateClassifier
from surrogate.estimators.regressor import Surrogate
from surrogate.learning.learned import saved_best
from surrogate.reduction.dynamics.estimator import Dynamics
from surrogate.storage import hdf5

ESTIMATORS = {"regressor": Surrogate, "classifier": SurrogateClassifier, "dynamics": Dynamics}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a `Surrogate`, `SurrogateClassifier` or `Dynamics`. Nothing in the file is run."""
    saved = read_model(path)
    try:
        cls = ESTIMATORS[saved["estimator"]]
        estimator = cls(**{k: v for k, v in saved["settings"].items() if k != "checkpoint"})
        estimator.fitted_ = saved["fitted"]
        if "best" in (attachments := getattr(estimator.fitted_, "attachments", {})):
            estimator.best_ = saved_best(attachments)
    except (AttributeError, KeyError, TypeError) as error:
        raise hdf5.damaged(path, error) from error
    return estimator
