"""From a fitted model to a decision: the best design, and the inputs that explain measurements."""
