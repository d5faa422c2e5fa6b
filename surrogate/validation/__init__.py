"""The error model: what held-out residuals say of a prediction."""
