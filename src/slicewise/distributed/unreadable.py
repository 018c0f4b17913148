"""Names the chunk, and its file, that Dask could not read. Dask's own errors name neither."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from slicewise._core.errors import InputError

READ_FAILURES = (OSError, EOFError, ValueError)
ENDINGS = (".parquet", ".pq", ".csv", ".npy")
MOST_NAMED_FILES = 8


def _failure(pieces: Sequence[Any]) -> Exception | None:
    from dask.base import compute
    from dask.delayed import delayed

    try:
        compute(*map(delayed(len), pieces))
    except READ_FAILURES as cause:
        return cause
    return None


def _files(piece: Any) -> list[str]:
    """Return the file names among all that a piece's tasks hold. Pickling visits each string."""
    import cloudpickle  # type: ignore[import-untyped]

    found: set[str] = set()

    def visit(_: object, value: object) -> None:
        if isinstance(value, str) and value.endswith(ENDINGS) and "/" in value:
            found.add(value)

    visitor = type("Visitor", (cloudpickle.Pickler,), {"persistent_id": visit})
    visitor(io.BytesIO()).dump(dict(piece.dask.cull({piece.key})))
    return sorted(found)


@contextmanager
def naming_unreadable(named: Sequence[tuple[str, Any]]) -> Iterator[None]:
    """If the block fails, look for the first of these pieces that cannot be read, by halving."""
    try:
        yield
    except InputError:
        raise
    except READ_FAILURES:
        left = [pair for pair in named if hasattr(pair[1], "dask")]
        while (half := len(left) // 2) > 0:
            left = left[:half] if _failure([piece for _, piece in left[:half]]) else left[half:]
        if not left or (cause := _failure([left[0][1]])) is None:
            raise
        files = _files(left[0][1])
        source = f" from {', '.join(files)}" if 0 < len(files) <= MOST_NAMED_FILES else ""
        raise InputError(f"{left[0][0]} cannot be read{source}: {cause}") from cause
