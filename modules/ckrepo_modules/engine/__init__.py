"""How jobs are measured: executors, worker and build pools, guarded buffers, sampling and reuse of results."""
