"""Gradients in PyTorch and JAX. A `Rule` gives the mathematics, and one wrapper each the rest."""
