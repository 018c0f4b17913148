"""Random Fourier features: K(x, y) ≈ mean of cos(ω·(x − y)) over frequencies ω of the kernel."""

from dataclasses import dataclass

import numpy as np

from slicewise._core.devices import beside, to_host, widened
from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.slices import directions, sobol_uniforms
from slicewise.sums.approximation import Approximation, Field, Signs, Summary

SAMPLINGS = ("iid", "orthogonal", "sobol")
LARGEST_COUNT = 2**17
FREQUENCIES_PER_JOB = 256
POINTS_PER_JOB = 512


def draw_frequencies(
    kernel: Kernel, count: int, dim: int, sampling: str, rng: np.random.Generator
) -> Floats:
    if not kernel.positive_definite:
        raise InputError(
            f"method RandomFeatures needs a positive definite kernel, and {kernel} is not known "
            "to be one: use Slicing or Landmarks"
        )
    if sampling != "sobol":
        lengths = kernel.frequency_lengths(rng.random((count, 2)), dim)
        return directions(count, dim, rule=sampling, rng=rng) * lengths[:, None]

    from scipy.special import gammainc, ndtri

    # A normal vector's length is a draw of its own, so a Gaussian kernel takes it unchanged.
    uniforms = sobol_uniforms(count, dim + 1, rng)
    normals = ndtri(uniforms[:, :dim])
    norms = np.linalg.norm(normals, axis=1)
    radial = np.minimum(gammainc(dim / 2, norms**2 / 2), 1 - 2**-53)
    lengths = kernel.frequency_lengths(np.column_stack([radial, uniforms[:, dim]]), dim)
    frequencies: Floats = normals * (lengths / norms)[:, None]
    return frequencies


@dataclass(frozen=True, eq=False)
class Features(Approximation):
    frequencies: Floats
    centre: Floats
    peak: float = 1.0  # F(0)
    method = "features"
    blur = 0.0

    @property
    def sizes(self) -> dict[str, int]:
        return {"frequencies": len(self.frequencies)}

    @property
    def column_bytes(self) -> int:
        return 16 * self.frequencies.size

    def waves(self, group: slice, points: Floats) -> tuple[Floats, Floats]:
        """Return the (points, frequencies) cosines and sines."""
        phases = (points - self.centre) @ self.frequencies[group].T.astype(points.dtype)
        if phases.dtype == np.float64:
            # Only float32 sines are vectorised, and they are far more exact than the sampling.
            phases -= 2 * np.pi * np.rint(phases * (0.5 / np.pi))
            phases = phases.astype(np.float32)
        return np.cos(phases), np.sin(phases)

    @property
    def _groups(self) -> list[slice]:
        return blocks(len(self.frequencies), FREQUENCIES_PER_JOB)

    def summarize(self, x: Floats, weights: Floats) -> Summary:
        total = np.zeros((2, len(self.frequencies), weights.shape[1]))

        def work(part: slice) -> Floats:
            single = beside(weights[part].astype(np.float32), x)
            waves = (self.waves(group, x[part]) for group in self._groups)
            return np.concatenate([[to_host(w.T @ single) for w in both] for both in waves], axis=1)

        parts = blocks(len(x), widened(POINTS_PER_JOB, x))
        run_jobs(work, parts, lambda _, part: total.__iadd__(part), on=x)
        return [total]

    def field(self, summary: Summary) -> Field:
        cosines, sines = summary[0] * (self.peak / len(self.frequencies))

        def read(y: Floats, gradient: bool = False, signs: Signs | None = None) -> Floats:
            factors = np.stack([cosines, sines])
            if gradient:
                factors = np.stack([sines, -cosines])[..., None] * self.frequencies[:, None]
            # One unit for all columns keeps the float32 products in range.
            unit = np.abs(factors).max() or 1.0
            flat = beside((factors / unit).reshape(2, len(cosines), -1).astype(np.float32), y)
            out = np.zeros((len(y), flat.shape[2]), like=y)

            def work(part: slice) -> None:
                for group in self._groups:
                    cosine, sine = self.waves(group, y[part])
                    out[part] += cosine @ flat[0, group] + sine @ flat[1, group]

            run_jobs(work, blocks(len(y), widened(POINTS_PER_JOB, y)), on=y)
            sums: Floats = unit * out.reshape(len(y), *factors.shape[2:])
            return sums if gradient else to_host(sums)

        return read
