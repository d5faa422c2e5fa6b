"""The steps of a fit: survey the outputs, choose what each model learns, and fit it."""
