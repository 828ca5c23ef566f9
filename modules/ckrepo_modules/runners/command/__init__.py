"""Builds and times a command, in any language."""
