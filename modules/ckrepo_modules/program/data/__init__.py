"""A job's arrays, its expected results and their comparison. Only a worker process imports these."""
