"""The export formats of tuning: the best configurations, and functions that pick among them."""
