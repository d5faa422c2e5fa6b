"""Saving trees of components to HDF5."""
