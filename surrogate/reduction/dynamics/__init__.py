"""Operator inference: equations of motion learned from trajectories alone."""
