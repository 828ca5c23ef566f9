"""Tuning on a device."""
