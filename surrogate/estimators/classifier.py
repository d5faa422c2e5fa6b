"""`SurrogateClassifier`: the scikit-learn face of every classifier."""

from functools import partial
from typing import Any, ClassVar, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from surrogate.core.arrays import Array, Indices
from surrogate.core.components import Classifier
from surrogate.core.context import Context
from surrogate.core.fitted import Description, Gate
from surrogate.emulator.classes import ClassGates
from surrogate.emulator.summary import description_lines
from surrogate.encoding.rows import Rows
from surrogate.estimators.base import as_seed
from surrogate.estimators.conventions import Estimator
from surrogate.recipes import Recipe, as_classifier


@final
@attrs.define(slots=False, eq=False, repr=False)  # with slots, pickling would drop the fit
class SurrogateClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Probabilities of any number of classes, from any two-class classifier.

    Attributes:
        classifier: Any classifier, or its name.
        n_jobs: How many cores to use; -1 is all. The model does not depend on it.
        random_state: The seed.
    """

    _saved_name: ClassVar[str] = "classifier"

    classifier: Classifier | Recipe = "rvm"
    n_jobs: int | None = attrs.field(default=-1, kw_only=True)
    random_state: Any = attrs.field(default=0, kw_only=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows.

        Args:
            X: (n, d), as for `Surrogate.fit`.
            y: (n,): text, whole numbers, booleans or dates.
            sample_weight: (n,): a weight of 2 counts as two copies of the row. Weights under 1
                on average are scaled up to that.
        """
        component = as_classifier(self.classifier)
        classes, codes = np.unique(_labels(y), return_inverse=True)
        rows = self._select_rows(X, codes, sample_weight)
        present = np.flatnonzero(np.bincount(codes, rows.source.weights))
        with self._context(as_seed(self.random_state)) as context:
            fit_gate = partial(_fit_gate, component, rows, present, context)
            gates = context.map(fit_gate, range(0 if len(present) > 2 else 1, len(present)))
        self.fitted_ = ClassGates.of(rows.source.inputs, classes[present], gates)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted: one for each column of `predict_proba`."""
        return self._gates.classes

    def decision_function(self, X: Any) -> Array:
        """Log-odds: (n,), of the second of two classes; else (n, classes), against the rest."""
        z = self._log_odds(X)
        return z[:, 1] if z.shape[1] == 2 else z

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate for the least likely classes too."""
        return self._gates.log_probabilities(self._gates.inputs.table(X))

    def predict_proba(self, X: Any) -> Array:
        """(n, classes): each class's probability against the rest, scaled to sum to 1."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """(n,): the most probable label."""
        labels: NDArray[Any] = self.classes_[self._log_odds(X).argmax(axis=1)]
        return labels

    def describe(self) -> Description:
        """The classes and their gates, as plain data."""
        return self._gates.describe()

    def summary(self) -> str:
        """The classes and their gates, in words."""
        return "\n".join(description_lines(self.describe()))

    @property
    def _gates(self) -> ClassGates:
        gates: ClassGates = self._fitted
        return gates

    def _log_odds(self, X: Any) -> Array:
        return self._gates.log_odds(self._gates.inputs.table(X))


def _labels(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("SurrogateClassifier requires y to be passed, but the target y is None.")
    labels: NDArray[Any] = column_or_1d(y, warn=True)
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        kinds = sorted({type(label).__name__ for label in labels})
        labels = np.array(labels.tolist())
        if labels.dtype.kind not in "biuf":
            raise ValueError(
                f"Unknown label type: y holds {', '.join(kinds)}. Give only text or only whole "
                "numbers, and drop the rows whose label is missing."
            )
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _fit_gate(
    component: Classifier, rows: Rows, present: Indices, context: Context, number: int
) -> Gate:
    encode = partial(_indicator, present[number])
    samples = rows.samples(encode(rows.source.outputs[rows.numbers]), encode, 1)
    # Copies of a row are further evidence for its label, where a simulation's would add nothing.
    copies = max(float(rows.weights.mean()), 1.0)
    counted = samples.transform(lambda part: part.replace(weights=copies * part.weights))
    return component.fit(counted, samples.y[:, 0], context.child(number))


def _indicator(code: int, codes: Array) -> Array:
    return np.where(codes == code, 1.0, 0.0).reshape(-1, 1)
