"""How rare is each pixel's colour? Leave-one-out densities of a photograph's 273,280 colours.

Run `python -m examples.density_colours`. The photograph is scikit-learn's china.jpg, by
danielbuechele (CC BY 2.0).
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

from examples.common import parse_options
from slicewise.estimators import KernelDensity


def main(arguments: Sequence[str] | None = None) -> tuple[KernelDensity, np.ndarray, np.ndarray]:
    options = parse_options(__doc__, arguments)
    step = 6 if options.quick else 1
    image = load_sample_image("china.jpg")[::step, ::step]
    colours = image.reshape(-1, 3)

    model = KernelDensity(bandwidth="scott").fit(colours)
    scores = model.leave_one_out_scores()
    print(f"{len(colours):,} colours, bandwidth {model.bandwidth_:.1f} of 255")
    print(f"The rarest is RGB {colours[scores.argmin()]}, at a log density of {scores.min():.1f}")

    figure = Figure(figsize=(13, 3.2), layout="constrained")
    photograph, rarity, palette = figure.subplots(1, 3, width_ratios=[1.5, 1.7, 1])
    photograph.imshow(image)
    shown = rarity.imshow(scores.reshape(image.shape[:2]), vmin=np.quantile(scores, 0.002))
    figure.colorbar(shown, shrink=0.9)
    drawn = model.sample(144, random_state=0).clip(0, 255) / 255
    palette.imshow(drawn[np.argsort(drawn.sum(axis=1))].reshape(12, 12, 3))
    titles = "Photograph", "Leave-one-out log density of the colour", "Draws from the density"
    for axes, title in zip((photograph, rarity, palette), titles, strict=True):
        axes.set(title=title, xticks=[], yticks=[])
    options.save(figure, "density_colours")
    return model, colours, scores


if __name__ == "__main__":
    main()
