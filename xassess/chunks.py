"""Rechunking dask arrays in a way that small workers survive."""

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import dask.array as da

#: Values in a block that the library makes larger than the user's chunks.
BLOCK_SIZE = 2**22
#: Chunked arrays larger than this must not wait in memory for tasks that come much later.
HELD_BYTES = 2**27


def rechunked(array: "da.Array", chunks: Sequence[float | str | tuple[int, ...]]) -> "da.Array":
    """Unless told otherwise, pieces pass as tasks, which spill: P2P's buffers overrun workers."""
    import dask

    method = dask.config.get("array.rechunk.method", None) or "tasks"
    return array.rechunk(chunks, method=method, block_size_limit=4 * BLOCK_SIZE)


def whole_along(array: "da.Array", axes: Container[int]) -> Any:
    """With one chunk along these axes, and the others cut to keep the blocks small."""
    return rechunked(array, tuple(-1 if axis in axes else "auto" for axis in range(array.ndim)))


def evenly_chunked(array: "da.Array") -> Any:
    """Zarr takes only chunks of one size, and a smaller last one."""
    if all(len({*sizes[:-1], max(sizes)}) == 1 for sizes in array.chunks):
        return array
    return rechunked(array, array.chunksize)


def even_chunks(size: int, extent: int) -> tuple[int, ...]:
    n_full, rest = divmod(size, extent)
    full = (extent,) * n_full
    return (*full, rest) if rest else full
