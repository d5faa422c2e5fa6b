"""The estimators, the only objects that change."""
