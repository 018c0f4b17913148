"""Fused Triton kernels for float32 points: the exact tile, spreading and reading back."""
