"""Turning real episodes into world content."""
