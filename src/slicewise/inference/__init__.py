"""Permutation tests: whether two samples differ, by how much, and where."""
