"""P4: noise flows onto CIFAR-10 images down the energy distance, in 3,072 dimensions.

Pass --images FILE, an .npz whose `images` have shape (count, 32, 32, 3) and values up to 255.
Otherwise they come from OpenML. A quick run cuts tiles from a photo that scikit-learn ships.
"""

import argparse
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn import datasets

import slicewise as sw
from benchmarks.timing import Table, duration, relative_error, timed
from examples.common import parse_options
from examples.paper import exact_w2, mosaic

SHAPE, SHOWN = (32, 32, 3), 12
SLICES = 256


def load_images(path: str | None, quick: bool) -> np.ndarray:
    if path is not None:
        images = np.load(path)["images"]
    elif quick:
        photo = datasets.load_sample_image("china.jpg")[160:288, 128:256]
        images = photo.reshape(4, 32, 4, 32, 3).swapaxes(1, 2)
    else:
        planes = datasets.fetch_openml("CIFAR_10", as_frame=False).data
        images = planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return images.reshape(-1, np.prod(SHAPE)).astype(np.float32) / 255


def compare_gradients(x: np.ndarray, y: np.ndarray) -> None:
    table = Table(f"One gradient, {len(x):,} images", ["method", "time", "error"])
    pooled, signs, truth = np.concatenate([x, y]), np.repeat([-1, 1], len(x)), None
    for method in (sw.methods.Exact(), sw.methods.Slicing(SLICES)):
        operator = sw.KernelOperator(pooled, x, kernel="energy", method=method, rng=0)
        seconds, found = timed(partial(operator.gradient, signs), seconds=1e-9, warm=False)
        truth = found if truth is None else truth
        table.row(method, duration(seconds), f"{relative_error(found, truth):.2f}")


def main(arguments=None) -> dict[str, float]:
    """Return the final W₂ of each flow, as a share of the first."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--images")
    own, others = parser.parse_known_args(arguments)
    options = parse_options(__doc__, others)
    images = load_images(own.images, options.quick)
    noise = np.random.default_rng(0).random(images[:3000].shape, np.float32)
    count, steps = (16, 100) if options.quick else (200, 400)
    x, y = noise[:count], images[:count]

    # A sliced step is dearer at this size, so fewer take about as long.
    flows = {"exact sums": ("exact", steps, [0, steps // 10, steps // 4, steps // 2])}
    if not options.quick:
        flows[f"{SLICES} slices"] = sw.methods.Slicing(SLICES), steps // 3, []
    table = Table(f"{count} images", ["flow", "steps", "time", "W₂ / first W₂", "images hit"])
    shown, shares = {}, {}
    for name, (method, steps, kept) in flows.items():
        divergence = sw.SquaredMMD("energy", method=method)
        run = partial(sw.flow, x, y, divergence=divergence, steps=steps, snapshots=kept, rng=0)
        seconds, end = timed(run, seconds=1e-9, warm=False)
        shares[name] = exact_w2(end.particles, y) / exact_w2(x, y)
        nearest = (np.sum(y * y, axis=1) - 2 * end.particles @ y.T).argmin(axis=1)
        table.row(name, steps, duration(seconds), f"{shares[name]:.3f}", len(set(nearest)))
        for step, state in zip(end.trajectory_steps, end.trajectory, strict=True):
            shown[f"{name}, step {step}"] = state[:SHOWN]
        if kept:
            shown["their nearest images"] = y[nearest[:SHOWN]]
    compare_gradients(noise, images[: len(noise)])

    figure = Figure(figsize=(8, 0.5 * len(shown)))
    panel = figure.add_axes((0.25, 0, 0.75, 1))
    panel.imshow(mosaic(np.concatenate(list(shown.values())).reshape(-1, *SHAPE).clip(0, 1), SHOWN))
    panel.set_yticks(32 * np.arange(len(shown)) + 16, shown)
    panel.set_xticks([])
    options.save(figure, "poster_p4")
    return shares


if __name__ == "__main__":
    main()
