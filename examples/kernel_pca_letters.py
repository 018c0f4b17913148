"""Kernel components of Letters as features for a linear classifier.

Run `python -m examples.kernel_pca_letters`. Plain PCA ends at the data's 16 dimensions.
"""

from collections.abc import Sequence

from matplotlib.figure import Figure
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

from benchmarks import datasets, labels
from examples.common import parse_options
from slicewise.estimators import KernelPCA

SHOWN = "AIMOT"


def main(arguments: Sequence[str] | None = None) -> dict[str, dict[int, float]]:
    """Return the test accuracy, by kernel and number of components."""
    options = parse_options(__doc__, arguments)
    count, most = (2000, 64) if options.quick else (16_000, 128)
    x, letters = scale(datasets.letters()), labels.letters()
    train, test = slice(count), slice(-count // 4, None)

    figure = Figure(figsize=(13, 4), layout="constrained")
    *maps, curves = figure.subplots(1, 3)
    scores: dict[str, dict[int, float]] = {}
    for axes, (kernel, size) in zip(maps, [("linear", 16), ("rbf", most)], strict=True):
        pca = KernelPCA(size, kernel=kernel)
        fitted, new = pca.fit_transform(x[train]), pca.transform(x[test])
        scores[kernel] = {}
        for used in (2**k for k in range(1, size.bit_length())):
            classifier = LinearDiscriminantAnalysis().fit(fitted[:, :used], letters[train])
            scores[kernel][used] = classifier.score(new[:, :used], letters[test])
        print(f"{kernel}: {scores[kernel][size]:.1%} of letters right from {size} components")
        curves.semilogx(*zip(*scores[kernel].items(), strict=True), "o-", base=2, label=kernel)
        for letter in SHOWN:
            axes.scatter(*new[letters[test] == letter, :2].T, s=8, label=letter)
        axes.set(title=f"Test rows, kernel={kernel!r}", xlabel="component 1", ylabel="component 2")
    maps[0].legend()
    curves.set(title="Linear classifier of 26 letters", xlabel="components", ylabel="test accuracy")
    curves.legend()
    options.save(figure, "kernel_pca_letters")
    return scores


if __name__ == "__main__":
    main()
