"""Generating worlds and tasks."""
