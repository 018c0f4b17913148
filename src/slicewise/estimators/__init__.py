"""scikit-learn estimators that scale, with scikit-learn's parameter names and meanings."""

from slicewise._core.extras import require

require("sklearn", "sklearn")

from slicewise.estimators.density import KernelDensity  # noqa: E402
from slicewise.estimators.pca import KernelPCA  # noqa: E402
from slicewise.estimators.ridge import KernelRidge  # noqa: E402
from slicewise.estimators.svm import KernelSVC  # noqa: E402

__all__ = ["KernelDensity", "KernelPCA", "KernelRidge", "KernelSVC"]
