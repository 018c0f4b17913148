"""The data, methods and judge that the experiments on flows share."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import ot

import slicewise as sw

# Draws a start and a target from a seed.
Problem = Callable[[int], tuple[np.ndarray, np.ndarray]]

TARGETS = ("Swiss roll", "8 Gaussians", "25 Gaussians")
METHODS = ("Gaussian MMD", "identity", "cumulative")
# The paper gives no step size. Each is tried on draws that the results do not use.
PILOT_SEEDS = (1000, 1001)


def target(name: str, count: int, rng: np.random.Generator) -> np.ndarray:
    if name == "Swiss roll":
        turns = 1.5 * np.pi * (1 + 2 * rng.random(count))
        points = turns[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
        return points / np.abs(points).max()
    noise = rng.standard_normal((count, 2))
    if name == "8 Gaussians":
        angles = np.pi / 4 * rng.integers(8, size=count)
        return (2 * np.column_stack([np.cos(angles), np.sin(angles)]) + 0.02 * noise) / 1.414
    return (2 * rng.integers(-2, 3, (count, 2)) + 0.05 * noise) / 2.828


def in_the_plane(name: str, count: int = 50) -> Problem:
    def draw(seed: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        return 0.25 * rng.standard_normal((count, 2)), target(name, count, rng)

    return draw


def divergence(method: str, sigma: float) -> sw.Divergence:
    """σ is the variance of the first two kernels, and the half-width of the smoothstep."""
    if method == "Gaussian MMD":
        return sw.SquaredMMD(sw.Gaussian(math.sqrt(sigma)))
    if method == "identity":
        return sw.SquaredMMD(sw.CramerWold(math.sqrt(sigma / 2)))
    return sw.Sliced(sw.L2(sw.Smoothstep(sigma), "cumulative"), sw.Linear(10, directions="iid"))


def exact_w2(x: np.ndarray, y: np.ndarray) -> float:
    centre = np.mean(y, axis=0, dtype=np.float64)
    costs = ot.dist(x - centre, y - centre)
    unit = costs.max() or 1.0
    return math.sqrt(unit * ot.emd2([], [], costs / unit, numItermax=10**9))


@dataclass(frozen=True)
class Trial:
    """One way to flow, for a number of steps."""

    problem: Problem
    steps: int
    divergence: sw.Divergence | None = None
    scheme: sw.Euler | None = None

    def run(self, seed: int, snapshots: int = 1) -> sw.FlowResult:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the Euler step was too long")
            return sw.flow(
                *self.problem(seed),
                divergence=self.divergence,
                scheme=self.scheme,
                steps=self.steps,
                move_tol=0,
                snapshots=snapshots,
                rng=seed,
            )

    def tuned(self, least: float | None = None) -> "Trial":
        """Go up from the safe step or from `least`, by factors of 4, until two fail to gain."""
        dim = self.problem(0)[0].shape[1]
        step = least or sw.flow_constants(self.divergence, dim).safe_step
        best, lowest, failures = self, math.inf, 0
        while failures < 2:
            trial = replace(self, scheme=replace(self.scheme or sw.Euler(), step=step))
            ends = [trial.run(seed) for seed in PILOT_SEEDS]
            distance = sum(exact_w2(end.particles, end.target) for end in ends)
            if lowest < math.inf and any(end.retreats for end in ends):
                break
            step, failures = 4 * step, failures + 1
            if distance < lowest:
                best, lowest, failures = trial, distance, 0
        return best

    def curve(self, repeats: int) -> np.ndarray:
        """Return rows of steps, the mean W₂ after them, and its standard error."""
        ends = [self.run(seed, snapshots=12) for seed in range(repeats)]
        found = np.array([[exact_w2(x, end.target) for x in end.trajectory] for end in ends])
        errors = found.std(axis=0) / math.sqrt(max(1, repeats - 1))
        return np.array([ends[0].trajectory_steps, found.mean(axis=0), errors])


def final(curve: np.ndarray) -> str:
    return f"{curve[1, -1]:.3f} ± {curve[2, -1]:.3f}"


def draw_curve(panel, curve: np.ndarray, **style) -> None:
    """Plot W₂ against the step. The first step stands at 1, since both axes are logarithmic."""
    panel.loglog(curve[0] + 1, curve[1].clip(1e-3), **style)
    panel.set(xlabel="steps + 1", ylabel="W₂")
    panel.label_outer()


def mosaic(images: np.ndarray, columns: int) -> np.ndarray:
    """Join images, row by row, into one."""
    return np.vstack([np.hstack(row) for row in np.split(images, len(images) // columns)])
