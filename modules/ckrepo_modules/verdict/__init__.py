"""Says whether one point is faster than another, for every action that sets two side by side."""
