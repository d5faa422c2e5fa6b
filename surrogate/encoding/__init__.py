"""Between the user's arrays and the clean `Samples` that components see."""
