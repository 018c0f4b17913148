"""Tune a support vector machine for the 26 classes of Letters, by a search over a pipeline.

Run `python -m examples.svm_letters`.
"""

from collections.abc import Sequence

from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets, labels
from examples.common import parse_options
from slicewise.estimators import KernelSVC


def main(arguments: Sequence[str] | None = None) -> float:
    """Return the accuracy on the last 4,000 rows, which is the data set's usual test."""
    options = parse_options(__doc__, arguments)
    count = 1500 if options.quick else 16_000
    x, letters = datasets.letters(), labels.letters()

    search = GridSearchCV(
        make_pipeline(StandardScaler(), KernelSVC(C=10)),
        {"kernelsvc__gamma": [0.01, 0.1] if options.quick else [0.03, 0.1, 0.2, 0.4]},
        cv=StratifiedShuffleSplit(1, test_size=0.25, random_state=0),
    ).fit(x[:count], letters[:count])
    found, truth = search.predict(x[-4000:]), letters[-4000:]
    accuracy, best = float((found == truth).mean()), search.best_estimator_[-1]
    print(f"gamma={best.gamma}: {len(best.support_):,} support vectors, accuracy {accuracy:.1%}")

    figure = Figure(figsize=(7, 6), layout="constrained")
    axes, wrong = figure.subplots(), found != truth
    ConfusionMatrixDisplay.from_predictions(
        truth[wrong], found[wrong], labels=best.classes_, include_values=False, cmap="Reds", ax=axes
    )
    axes.set_title(f"The {wrong.sum()} mistakes in 4,000 letters")
    options.save(figure, "svm_letters")
    return accuracy


if __name__ == "__main__":
    main()
