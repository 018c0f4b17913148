"""Gradient flows: particles that move onto a target sample, or onto a density."""
