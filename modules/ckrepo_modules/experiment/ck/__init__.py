"""CK's own form of a point: read in place, and written as views and exports."""
