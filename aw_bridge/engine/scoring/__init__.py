"""Scoring a finished episode with its task's checks."""
