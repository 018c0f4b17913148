"""Primitives for NumPy arrays, compiled by Numba."""
