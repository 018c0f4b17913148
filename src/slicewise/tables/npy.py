"""Arrays, and NumPy's .npy files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.tables.cells import Cells, Labels, Numbers
from slicewise.tables.table import Cell, Table

ROWS_IN_CACHE, CELLS_IN_CACHE = 512, 2**16


class ArrayTable(Table):
    """A 1-D or 2-D array of real numbers."""

    def __init__(
        self,
        path: Path,
        array: NDArray[Any],
        first_row: int = 0,
        names: Sequence[str] | None = None,
    ) -> None:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{path} must hold real numbers, not {array.dtype}")
        if array.ndim not in (1, 2) or array.size == 0:
            raise InputError(f"{path} must hold rows and columns, but has shape {array.shape}")
        self._array, self._first_row = array.reshape(len(array), -1), first_row
        super().__init__(path, self._array.shape[1], names)

    def __len__(self) -> int:
        return len(self._array)

    def numbers(self, columns: Sequence[int]) -> Floats:
        whole = list(columns) == list(range(len(self.names)))
        return self._array if whole else self._array.take(columns, axis=1)

    def cells(self, columns: Sequence[int]) -> list[Cells]:
        array = self.numbers(columns)
        single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
        dtype = np.float32 if single else np.float64
        if array.flags.f_contiguous:
            turned = array.T.astype(dtype, copy=False)
        else:
            turned = np.empty(array.shape[::-1], dtype)
            jobs = blocks(len(array), max(ROWS_IN_CACHE, CELLS_IN_CACHE // len(columns)))
            run_jobs(lambda rows: np.copyto(turned[:, rows], array[rows].T), jobs)
        return [Numbers(row, "boolean" if array.dtype == bool else "number") for row in turned]

    def texts(self, column: int) -> Labels:
        return Labels.of(list(map(str, self._array[:, column].tolist())))

    def as_written(self, column: int) -> Labels | None:
        return self.texts(column) if self._array.dtype.kind in "iu" else None

    def cell(self, row: int, column: int) -> Cell:
        return Cell(f"row {self._first_row + row + 1}", str(self._array[row, column]))


def npy_table(path: Path, rows: slice | None = None) -> ArrayTable:
    try:
        # Mapping never unpickles, and does not load what is not used.
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as cause:
        raise InputError(f"{path} is not a whole .npy file of numbers ({cause})") from None
    return ArrayTable(path, array) if rows is None else ArrayTable(path, array[rows], rows.start)
