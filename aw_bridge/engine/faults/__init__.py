"""Faults: the ways in which a call can be made to go wrong."""
