"""scikit-learn's own checks, and life in pipelines, searches and pickles."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from slicewise.estimators import KernelDensity, KernelPCA, KernelRidge, KernelSVC


@pytest.mark.parametrize(
    "estimator",
    [KernelDensity(), KernelPCA(), KernelRidge(), KernelSVC()],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 30
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert failed == []
