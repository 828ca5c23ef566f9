"""The built-in kinds of plot."""
