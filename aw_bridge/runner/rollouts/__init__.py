"""Scored episodes with their tokens, in groups, for a trainer."""
