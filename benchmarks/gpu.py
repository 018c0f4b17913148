"""Checks and times everything on a GPU: `python -m benchmarks.gpu [PART ...]`.

It ends with status 1 if a check fails or a target is missed. The data is that of the third
experiment of Hertrich, Jahn and Quellmalz, "Fast Summation of Radial Kernels via QMC Slicing":
MNIST and Fashion-MNIST in 8 rotations and flips, on 30 principal axes.
"""

import argparse
import gzip
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch

import slicewise as sw
from benchmarks import datasets
from benchmarks.timing import Table, duration, relative_error, timed
from examples import poster
from slicewise._core.devices import SWITCH
from slicewise.methods import RandomFeatures, Slicing
from tests import brute_force

DIM, PROBES, TOL = 30, 4096, 1e-3
EXACT_POINTS, EXACT_ERROR = 100_000, 1e-4
TIMES_TORCH, TIMES_EXACT = 3, 50
TORCH_BLOCKS = (256, 1024, 4096)
LOSS_POINTS = (256, 4096, 65_536)
MOST_SLICES = 5120
FIGURE = datasets.ROOT / "output" / "poster_p3.png"


def images(mnist: Path | None) -> np.ndarray:
    """Return the 120,000 training images of both sets."""
    if mnist:
        pixels = np.frombuffer(gzip.decompress(mnist.read_bytes()), np.uint8, offset=16)
    else:
        from sklearn.datasets import fetch_openml

        pixels = fetch_openml("mnist_784", as_frame=False).data[:60_000]
    digits = pixels.reshape(-1, 784).astype(np.float32) / 255
    return np.vstack([digits, datasets.fashion()]).reshape(-1, 28, 28)


def by_product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    exponents = torch.addmm(-x.square().sum(1) / 2, y, x.T)
    return exponents.sub_(y.square().sum(1, keepdim=True) / 2).exp_().sum(1)


def by_cdist(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.cdist(y, x).square_().mul_(-0.5).exp_().sum(1)


def by_differences(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (-(y[:, None] - x).square().sum(2) / 2).exp().sum(1)


def in_blocks(block: Callable, rows: int, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.cat([block(x, part) for part in y.split(rows)])


def torch_formulations() -> Iterator[tuple[str, Callable]]:
    """Yield ways to write a Gaussian sum at scale 1, each in blocks of several sizes."""
    blocks = {
        "addmm": by_product,
        "cdist": by_cdist,
        "compiled addmm": torch.compile(by_product, dynamic=False),
        "compiled differences": torch.compile(by_differences, dynamic=False),
    }
    for (name, block), rows in product(blocks.items(), TORCH_BLOCKS):
        yield f"{name}, {rows} rows", partial(in_blocks, block, rows)


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.device, self.failures = options, torch.device(options.device), []

    def require(self, holds: bool, claim: str) -> str:
        self.failures += [] if holds else [claim]
        return "yes" if holds else "NO"

    def backends(self) -> Iterator[str]:
        for name in self.options.backends:
            os.environ[SWITCH] = name
            yield name

    def time(self, call: Callable, **options: object) -> tuple[float, torch.Tensor]:
        def finished() -> torch.Tensor:
            result = call()
            torch.get_device_module(self.device).synchronize(self.device)
            return result

        return timed(finished, **{"seconds": self.options.seconds} | options)

    @cached_property
    def points(self) -> torch.Tensor:
        upright = torch.from_numpy(images(self.options.mnist)).to(self.device)
        views = [side.rot90(k, (1, 2)) for side in (upright, upright.mT) for k in range(4)]
        rows = torch.cat(views).flatten(1)
        rows -= rows.mean(0)
        axes = torch.linalg.eigh((rows.T @ rows).double()).eigenvectors[:, -DIM:]
        order = np.random.default_rng(0).permutation(len(rows))
        return (rows @ axes.float())[torch.from_numpy(order).to(self.device)]

    @cached_property
    def scale(self) -> float:
        return brute_force.median_distance(self.points[:400].numpy(force=True))

    def truth(self, kernel: sw.Kernel, x: torch.Tensor, y: torch.Tensor) -> np.ndarray:
        """Return float64 sums from the host at the first targets, which are in random order."""
        return brute_force.reference(kernel, x.numpy(force=True), y[:PROBES].numpy(force=True))

    def check(self) -> None:
        """Run the tests of the primitives and of the device path on this device."""
        for name in self.backends():
            own = "tests/triton/test_kernels.py" if name == "triton" else "tests/backends"
            command = [sys.executable, "-m", "pytest", "-q", own, "tests/device/test_results.py"]
            environment = os.environ | {"TEST_DEVICE": str(self.device)}
            status = subprocess.run(command, cwd=datasets.ROOT, env=environment).returncode
            self.require(status == 0, f"the tests pass with {name}")

    def exact(self) -> None:
        x, y = (self.points[start::2][:EXACT_POINTS] / self.scale for start in (0, 1))
        columns = ["formulation", "time", "error", "times the best in torch"]
        table = Table(f"Exact Gaussian sums, {len(x):,}² × {DIM}, float32", columns)
        truth, peers, ratios = self.truth(sw.Gaussian(1.0), x, y), [], []

        def measure(call: Callable) -> tuple[float, float]:
            seconds, sums = self.time(partial(call, x, y))
            return seconds, relative_error(sums[:PROBES].numpy(force=True), truth)

        for name, call in torch_formulations():
            seconds, error = measure(call)
            table.row(name, duration(seconds), f"{error:.0e}", "")
            peers += [seconds] if error <= EXACT_ERROR else []
        for name in self.backends():
            seconds, error = measure(partial(sw.kernel_sum, kernel=sw.Gaussian(1.0), tol=0))
            ratios.append(min(peers) / seconds)
            table.row(f"slicewise, {name}", duration(seconds), f"{error:.0e}", f"{ratios[-1]:.2f}×")
            self.require(error <= EXACT_ERROR, f"exact sums are exact with {name}")
        self.require(max(ratios) >= TIMES_TORCH, f"exact sums are {TIMES_TORCH}× torch's")

    def auto(self) -> None:
        x = self.points
        columns = ["kernel", "backend", "exact", "auto", "ratio", "plan", "contract", "repeats"]
        table = Table(f"auto at tol = {TOL:g}, {len(x):,}² × {DIM}, float32", columns)
        for kernel in (sw.Gaussian(self.scale), sw.Laplace(self.scale), sw.Energy()):
            truth, title, times = self.truth(kernel, x, x), type(kernel).__name__, []
            for name in self.backends():
                call = partial(sw.kernel_sum_with_report, kernel=kernel, rng=0)
                call(x[:PROBES], tol=0)
                exact, (whole, _) = self.time(partial(call, x, tol=0), warm=False)
                auto, (sums, report) = self.time(partial(call, x, tol=TOL))
                shares = [
                    brute_force.contract_shares(
                        s[:PROBES].numpy(force=True), truth, t, kernel.decays
                    )
                    for s, t in ((whole, EXACT_ERROR), (sums, TOL))
                ]
                kept = all(share <= 1 for own in shares for share in own.values())
                repeats = torch.equal(sums, call(x, tol=TOL)[0])
                table.row(
                    *(title, name, duration(exact), duration(auto), f"{exact / auto:.1f}×", report),
                    self.require(kept, f"{title} sums keep the contract with {name}"),
                    self.require(repeats, f"one seed repeats {title} sums with {name}"),
                )
                times.append((exact, auto))
            exact, auto = np.min(times, axis=0)
            claim = f"auto is {TIMES_EXACT}× the fastest exact {title} sum"
            self.require(exact >= TIMES_EXACT * auto, claim)

    def losses(self) -> None:
        def step(loss: Callable, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            return torch.autograd.grad(loss(x, y, rng=0), x)[0]

        columns = ["loss", "points", "through the host", *self.options.backends]
        table = Table(f"Forward and backward, d = {DIM}: time, and the gradient's change", columns)
        losses = sw.energy_distance, sw.squared_mmd, sw.sliced_wasserstein
        for loss, count in product(losses, LOSS_POINTS):
            x, y = self.points[:count].clone().requires_grad_(), 1.1 * self.points[-count:]
            os.environ[SWITCH] = "numba"
            seconds, truth = self.time(partial(step, loss, x, y))
            cells = [duration(seconds)]
            for name in self.backends():
                seconds, found = self.time(partial(step, loss, x, y))
                change = float((found - truth).norm() / truth.norm())
                # Each gradient may be 5% off.
                self.require(change <= 0.1, f"{loss.__name__} agrees at {count} points with {name}")
                cells.append(f"{duration(seconds)}, {change:.0e}")
            table.row(loss.__name__, f"{len(x):,}", *cells)

    def _curves(self, kernel: sw.Kernel) -> dict[str, np.ndarray]:
        """Return each method's rows of (P or tolerance, seconds, relative error)."""
        truth, counts = (
            self.truth(kernel, self.points, self.points),
            poster.counts_up_to(MOST_SLICES),
        )

        def score(runs: int = self.options.repeats, tol: float = 1e-4, **options: object) -> list:
            call = partial(sw.kernel_sum, self.points, kernel=kernel, tol=tol, **options)
            found = [
                self.time(partial(call, rng=seed), seconds=1e-9, warm=False) for seed in range(runs)
            ]
            errors = [relative_error(sums[:PROBES].numpy(force=True), truth) for _, sums in found]
            return [np.median([seconds for seconds, _ in found]), np.mean(errors)]

        curves = {
            rule: [
                [p, *score(method=Slicing(poster.suited(p, rule), directions=rule))] for p in counts
            ]
            for rule in poster.slicing_rules(DIM)
        }
        for sampling in poster.SAMPLINGS if kernel.positive_definite else ():
            curves[f"{sampling} features"] = [
                [
                    p,
                    *score(
                        method=RandomFeatures(poster.suited(4 * p, sampling), sampling=sampling)
                    ),
                ]
                for p in counts
            ]
        curves["auto"] = [[tol, *score(tol=tol)] for tol in (1e-2, 1e-3, 1e-4)]
        curves["exact"] = [[0, *score(1, tol=0)]]
        return {method: np.array(rows) for method, rows in curves.items()}

    def poster(self) -> None:
        """Error against time for slicing and Fourier features, on the last backend."""
        os.environ[SWITCH] = self.options.backends[-1]
        curves = {name: self._curves(k) for name, k in poster.poster_kernels(self.scale).items()}

        def cell(curve: np.ndarray) -> str:
            _, seconds, error = poster.row_at(curve, poster.SHOWN_COUNT)
            return f"{error:.1e}, {duration(seconds)}"

        poster.print_table(f"P = {poster.SHOWN_COUNT}, and auto at tol = 1e-4", curves, cell)
        FIGURE.parent.mkdir(exist_ok=True)
        poster.draw(curves, "seconds", "relative error").savefig(FIGURE)


PARTS = ("check", "exact", "auto", "losses", "poster")


def main(arguments: Sequence[str] | None = None) -> list[str]:
    """Run the parts, and return the claims that did not hold."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--device", default="cuda")
    both = ["torch", "triton"]
    parser.add_argument("--backends", nargs="+", choices=both, default=both)
    parser.add_argument("--mnist", type=Path, help="train-images-idx3-ubyte.gz; else from OpenML")
    parser.add_argument("--repeats", type=int, default=10, help="runs of each poster setting")
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each other one")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    if not torch.get_device_module(options.device).is_available():
        parser.error(f"torch finds no device {options.device!r}")
    if "triton" in options.backends and not find_spec("triton"):
        parser.error("Triton is not installed: add it, or pass --backends torch")
    run = Run(options)
    name = torch.cuda.get_device_name(run.device) if run.device.type == "cuda" else run.device
    print(f"{name}, torch {torch.__version__}, {os.cpu_count()} cores")
    for part in options.parts or PARTS:
        getattr(run, part)()
    print("", *[f"Not so: {claim}" for claim in run.failures] or ["All holds."], sep="\n")
    return run.failures


if __name__ == "__main__":
    sys.exit(bool(main()))
