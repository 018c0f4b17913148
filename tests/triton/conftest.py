def pytest_collection_modifyitems(items):
    """Leave out the shared tests' cases that reach no kernel: float64 points, and matrices."""

    def reaches_a_kernel(item):
        values = getattr(getattr(item, "callspec", None), "params", {})
        single = getattr(values.get("dtype"), "__name__", "float32") == "float32"
        return single and values.get("compiled_values") != "matrix"

    items[:] = [
        item for item in items if item.path.parent.name != "triton" or reaches_a_kernel(item)
    ]
