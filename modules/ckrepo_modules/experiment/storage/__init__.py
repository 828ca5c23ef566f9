"""How an experiment lies on disk: segments of points, spools, and records of its metadata."""
