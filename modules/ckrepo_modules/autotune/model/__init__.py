"""The default strategy: Gaussian processes on the ranks of the results."""
