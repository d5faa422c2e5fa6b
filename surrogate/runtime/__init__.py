"""Where work runs: threads, processes and Dask, and arrays that are read block by block."""
