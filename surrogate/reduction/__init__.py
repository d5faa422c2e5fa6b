"""Reduced-order models: equations solved on a fitted basis, or inferred from trajectories."""
