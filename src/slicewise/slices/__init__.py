"""Direction rules."""

from slicewise.slices.rules import RULES, directions, random_rotation, sobol_uniforms

__all__ = ["RULES", "directions", "random_rotation", "sobol_uniforms"]
