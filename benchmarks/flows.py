"""Flows beside the paper's scheme and their peers: `python -m benchmarks.flows [PART ...]`."""

import math
import time
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
from scipy.spatial.distance import cdist

import slicewise as sw
from benchmarks import datasets, flow_peers
from benchmarks.timing import Table, duration, run_parts, timed
from examples import paper
from examples.paper import exact_w2

COUNT, PILOT_COUNT = 5000, 250
# Exact W₂ takes seconds, so a rival is judged once, after this many times the defaults' time.
ALLOWANCE, GOAL = 12, 0.05


def reach() -> None:
    changes = {"as given": (1, 0), "× 1e-6": (1e-6, 0), "× 1e6": (1e6, 0), "+ 1e6": (1, 1e6)}
    title = "Defaults, 500 particles: the worst final W₂ over the first, of 10 draws"
    table = Table(title, ["target", *changes, "time"])
    for name in paper.TARGETS:
        draws = [paper.in_the_plane(name, 500)(seed) for seed in range(10)]
        firsts, cells, times = [exact_w2(x, y) for x, y in draws], [], []
        for scale, offset in changes.values():
            shares = []
            for seed, ((x, y), first) in enumerate(zip(draws, firsts, strict=True)):
                start = time.perf_counter()
                end = sw.flow(scale * x + offset, scale * y + offset, rng=seed).particles
                times.append(time.perf_counter() - start)
                shares.append(exact_w2((end - offset) / scale, y) / first)
            cells.append(f"{max(shares):.1e}")
        table.row(name, *cells, duration(np.median(times)))


def once(call: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    return timed(call, seconds=1e-9, warm=False)


def best_step(
    loop: flow_peers.Loop, x: np.ndarray, y: np.ndarray, steps: int
) -> tuple[float, float]:
    """Return the lowest W₂ and its step size, found by doubling and halving."""
    pull = np.linalg.norm(loop(x, y, 1e-2, 1) - x) / 1e-2
    guess = 0.25 * np.linalg.norm(y - y.mean(axis=0)) / (pull or 1.0)

    @cache
    def distance(power: int) -> float:
        end = loop(x, y, guess * 2.0**power, steps)
        return exact_w2(end, y) if np.abs(end).max() < 1e6 else math.inf

    power = 0
    while (better := min((power, power - 1, power + 1), key=distance)) != power:
        power = better
    return distance(power), guess * 2.0**power


def tuned_run(
    loops: dict[str, flow_peers.Loop], x: np.ndarray, y: np.ndarray, seconds: float
) -> tuple[str, float, np.ndarray]:
    """Choose a loop and its step size on fewer points, for as many steps as the time buys."""
    trials, pilot = [], (x[:PILOT_COUNT], y[:PILOT_COUNT])
    for name, loop in loops.items():
        loop(*pilot, 1e-3, 1)
        steps = math.ceil(seconds / (once(partial(loop, x, y, 1e-3, 2))[0] / 2))
        trials.append((*best_step(loop, *pilot, steps), steps, name))
    _, step, steps, name = min(trials)
    taken, end = once(partial(loops[name], x, y, step, steps))
    if taken < seconds:
        steps = math.ceil(1.05 * steps * seconds / taken)
        taken, end = once(partial(loops[name], x, y, step, steps))
    return f"{name}, {steps} steps of {step:.2g}", taken, end


def race(
    title: str, x: np.ndarray, y: np.ndarray, ladder: Iterable[int], sigmas: list[float]
) -> None:
    """A path is the particles' root mean square displacement, over the least that reaches y."""
    columns = ["loop", "best setting", "time", "ratio", "W₂ / first", "path"]
    table = Table(f"{title}: to {GOAL:.0%} of the first W₂", columns)
    solving, first = once(partial(exact_w2, x, y))
    goal = GOAL * first

    def row(name: str, setting: str, seconds: float, end: np.ndarray) -> float:
        left, path = exact_w2(end, y), np.linalg.norm(end - x) / math.sqrt(len(x))
        cells = (
            duration(seconds),
            f"{seconds / ours:.0f}",
            f"{left / first:.3f}",
            f"{path / first:.2f}",
        )
        table.row(name, setting, *cells)
        return left

    for steps in ladder:
        run = partial(sw.flow, x, y, callback=lambda now, last=steps: now.step == last, rng=0)
        ours, end = timed(run, seconds=0.2)
        if row("defaults", f"{steps} steps", ours, end.particles) <= goal:
            break
    rivals = {
        "the paper's scheme": {
            f"{method}, σ = {sigma:g}": flow_peers.euler(paper.divergence(method, sigma))
            for method in paper.METHODS
            for sigma in sigmas
        },
        "POT, sliced W₂": {f"{n} slices": flow_peers.pot_sliced(n) for n in (x.shape[1], 50)},
        "GeomLoss": {"energy": flow_peers.geomloss("energy")},
    }
    for name, loops in rivals.items():
        row(name, *tuned_run(loops, x, y, ALLOWANCE * ours))
    sinkhorn = flow_peers.geomloss("sinkhorn", blur=goal, scaling=0.5)
    row("GeomLoss", "Sinkhorn, 1 step of 1", *once(partial(sinkhorn, x, y, 1.0, 1)))
    table.row("POT, exact plan", "1 step", duration(solving), f"{solving / ours:.0f}", "0", "1")


def plane() -> None:
    x, y = paper.in_the_plane("25 Gaussians", COUNT)(0)
    race("25 Gaussians", x, y, (30, 45, 70, 300), [0.001, 0.01, 0.1, 1])


def letters() -> None:
    y = datasets.letters()[:COUNT]
    x = datasets.normal(COUNT, 16).astype(float)
    race("Letters", x, (y - y.mean(axis=0)) / y.std(axis=0), (100, 300), [0.01, 0.1, 1])


def stein() -> None:
    columns = ["d", "a step", "a dense step", "ratio", "error of the mean", "of the covariance"]
    table = Table("SVGD, 20,000 particles, 120 steps to a correlated normal law", columns)
    for dim in (2, 16):
        covariance = 0.8 ** np.abs(np.subtract.outer(*2 * [np.arange(dim)]))
        precision, x = np.linalg.inv(covariance), datasets.normal(20_000, dim).astype(float)

        def score(points: np.ndarray, precision: np.ndarray = precision) -> np.ndarray:
            return np.einsum("nd,de->ne", 1 - points, precision)

        sw.svgd(x, score, steps=1, scheme=sw.Euler(1e-3))
        seconds, end = once(partial(sw.svgd, x, score, steps=120, rng=0))
        scale = float(np.median(cdist(x[:200], x[-200:])))
        dense, _ = timed(partial(flow_peers.dense_stein_step, x, score(x), scale), warm=False)
        errors = end.particles.mean(axis=0) - 1, np.cov(end.particles.T) - covariance
        cells = duration(seconds / 120), duration(dense), f"{dense * 120 / seconds:.0f}×"
        table.row(dim, *cells, *(f"{np.abs(error).max():.1e}" for error in errors))


def sizes() -> None:
    table = Table("A step of the defaults", ["particles", "target", "d", "time"])
    for count, rows, dim in [
        (50, 50, 2),
        (10**6, 10**6, 3),
        (10**5, 10**5, 16),
        (500, 10**6, 16),
        (5000, 5000, 784),
    ]:
        x, y = datasets.normal(count, dim), datasets.heavy_tailed(rows, dim)
        marks: list[float] = []
        sw.flow(x, y, steps=8, callback=lambda _, marks=marks: marks.append(time.perf_counter()))
        table.row(f"{count:,}", f"{rows:,}", dim, duration(np.median(np.diff(marks))))


PARTS = [reach, plane, letters, stein, sizes]

if __name__ == "__main__":
    run_parts(PARTS)
