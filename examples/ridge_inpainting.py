"""Restore a photograph from a fifth of its pixels, by ridge regression from place to colour.

Run `python -m examples.ridge_inpainting`. The kernel matrix of these 54,656 pixels would take
24 GB. The photograph is scikit-learn's flower.jpg, by vultilion (CC BY 2.0).
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

import slicewise as sw
from examples.common import parse_options
from slicewise.estimators import KernelRidge


def main(arguments: Sequence[str] | None = None) -> float:
    """Return R² on the hidden pixels."""
    options = parse_options(__doc__, arguments)
    step = 4 if options.quick else 1
    image = load_sample_image("flower.jpg")[::step, ::step] / 255
    places, colours = np.indices(image.shape[:2]).reshape(2, -1).T, image.reshape(-1, 3)
    known = np.random.default_rng(0).permutation(len(places)) < len(places) // 5

    # Ridge regression has no intercept, and shrinks towards 0.
    mean = colours[known].mean(axis=0)
    model = KernelRidge(alpha=0.05, kernel=sw.Gaussian(4)).fit(places[known], colours[known] - mean)
    restored = model.predict(places) + mean
    score = model.score(places[~known], colours[~known] - mean)
    print(f"{known.sum():,} pixels, {model.n_iter_} steps, R² = {score:.3f} on the hidden ones")

    figure = Figure(figsize=(13, 3.2), layout="constrained")
    panels = {"Known pixels": colours * known[:, None], "Restored": restored, "Original": colours}
    for axes, (title, pixels) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(pixels.reshape(image.shape).clip(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    options.save(figure, "ridge_inpainting")
    return score


if __name__ == "__main__":
    main()
