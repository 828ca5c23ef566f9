"""Measures jobs and turns them into points."""
