"""The scikit-learn estimators, the only objects that change."""
