"""The primitives in plain torch operations, for any device that has float64.

They compute in float64 throughout, which torch's TF32 and autocast settings leave alone.
"""
