"""Serial numba kernels on bare arrays. dask does the parallel work."""
