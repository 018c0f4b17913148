"""Samples, and the ways in which Dask may hold them."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd


def normal(count, dim=6, seed=0, shift=0.0):
    return np.random.default_rng(seed).standard_normal((count, dim), np.float32) + np.float32(shift)


def in_order(points):
    """Sort the rows, so that no chunk is typical of the whole."""
    return points[np.argsort(points[:, 0])]


def even(values):
    return da.from_array(values, chunks=(5000, *values.shape[1:]))


def uneven(values):
    sizes = (0, 1, len(values) // 2, 0, 7, 2500)
    return da.from_array(values, chunks=((*sizes, len(values) - sum(sizes), 0), *values.shape[1:]))


def by_columns(values):
    return da.from_array(values, chunks=(7000, 2))


def unknown(values):
    kept = np.arange(len(values) + 6000) >= 6000
    return even(np.concatenate([np.full_like(values[:6000], np.nan), values]))[even(kept)]


def frame(values):
    table = pd.DataFrame(values, columns=[f"c{k}" for k in range(values.shape[1])])
    return dd.from_pandas(table, npartitions=5)


CHUNKINGS = [uneven, by_columns, unknown, frame]
