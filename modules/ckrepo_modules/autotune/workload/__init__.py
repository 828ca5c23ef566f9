"""Tuning for many shapes at once, and the rule that picks among the winners."""
