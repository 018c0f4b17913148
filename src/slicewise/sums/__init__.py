"""Kernel sums: the methods, the planner that chooses among them, and the operator."""
