"""Showing stored episodes: the viewer, and exports."""
