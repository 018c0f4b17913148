"""Compares two tables whose columns are of any kind."""
