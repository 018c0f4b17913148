"""Exact MMDs in torch, for the Gaussian or the energy kernel, in blocks that fit the cache."""

import torch

import slicewise as sw

BLOCK = 1024


def torch_kernel(kernel: sw.Kernel, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The matrix, for autograd."""
    distances = torch.cdist(x, y)
    if isinstance(kernel, sw.Gaussian):
        return torch.exp(distances.square() * (-0.5 / kernel.scale**2))
    return -distances


def _total(kernel: sw.Kernel, x: torch.Tensor, y: torch.Tensor) -> float:
    distances = torch.cdist(x, y)
    if isinstance(kernel, sw.Gaussian):
        return distances.square_().mul_(-0.5 / kernel.scale**2).exp_().sum().item()
    return -distances.sum().item()


def blocked_mmd(kernel: sw.Kernel, x: torch.Tensor, y: torch.Tensor) -> float:
    """Visit each pair of blocks once."""
    parts = [(part, 1 / len(x)) for part in x.split(BLOCK)]
    parts += [(part, -1 / len(y)) for part in y.split(BLOCK)]
    return sum(
        (1 + (j > 0)) * a * b * _total(kernel, first, second)
        for i, (first, a) in enumerate(parts)
        for j, (second, b) in enumerate(parts[i:])
    )


def blocked_gradient(kernel: sw.Kernel, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Return the gradient in x by its formula, which takes a fraction of autograd's time."""
    x, pooled = x.detach(), torch.cat([x.detach(), y])
    weights = torch.cat([x.new_full((len(x),), 1 / len(x)), x.new_full((len(y),), -1 / len(y))])
    sources = torch.cat([pooled, x.new_ones(len(pooled), 1)], dim=1) * weights[:, None]
    norms, gradient = pooled.square().sum(dim=1), torch.zeros_like(x)
    least = 1e-5 * norms.median().item()
    for start in range(0, len(x), BLOCK // 4):
        rows = slice(start, min(start + BLOCK // 4, len(x)))
        for first in range(0, len(pooled), 2 * BLOCK):
            part = slice(first, first + 2 * BLOCK)
            squares = torch.addmm(norms[part], x[rows], pooled[part].T, alpha=-2)
            squares.add_(norms[rows, None])
            if isinstance(kernel, sw.Gaussian):
                slopes, factor = squares.mul_(-0.5 / kernel.scale**2).exp_(), kernel.scale**-2
            else:
                slopes, factor = squares.clamp_(min=least).rsqrt_(), 1.0
            sums = slopes @ sources[part]
            gradient[rows] += factor * (sums[:, :-1] - x[rows] * sums[:, -1:])
    return gradient * (2 / len(x))


def blocked_pairwise(groups: torch.Tensor) -> torch.Tensor:
    """Return the energy distances between all of (groups, rows, d)."""
    (count, size, dim), means = groups.shape, groups.new_zeros(len(groups), len(groups))
    step = max(1, BLOCK // size)
    for i in range(0, count, step):
        for j in range(i, count, step):
            first, second = groups[i : i + step], groups[j : j + step]
            distances = torch.cdist(first.reshape(-1, dim), second.reshape(-1, dim))
            sums = distances.view(len(first), size, -1).sum(1).view(len(first), -1, size).sum(2)
            means[i : i + step, j : j + step] = sums / size**2
    means = means.triu() + means.triu(1).T
    return 2 * means - means.diagonal() - means.diagonal()[:, None]
