"""Executors on the workers of a Dask cluster. The client plans and records; a worker only measures."""
