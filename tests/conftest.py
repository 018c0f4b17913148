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
