"""The actions on experiments."""
