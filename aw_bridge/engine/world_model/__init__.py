"""Asking the world model: its format, its transcript, and never asking twice."""
