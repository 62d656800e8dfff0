"""Laying the values of some cells out on a chunk, a byte at a time."""

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel


@kernel
def shuffle_into(values: Array, positions: Array, out: Array) -> None:
    """Bytes (row, cell, byte) into `out` (byte, row, position): HDF5's shuffle filter."""
    for byte in range(values.shape[2]):
        for row in range(values.shape[0]):
            source, target = values[row], out[byte, row]
            for cell in range(len(positions)):
                target[positions[cell]] = source[cell, byte]
