from hypothesis import HealthCheck, settings

# Every run tries the same examples, and none fails for waiting on the compiler.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

# These need Triton, and `make test-triton` names them.
collect_ignore = ["triton"]


def pytest_make_parametrize_id(val, argname):
    # Workers must agree on the names of tests, and gzipped bytes hold the time.
    return argname if isinstance(val, bytes) else None
