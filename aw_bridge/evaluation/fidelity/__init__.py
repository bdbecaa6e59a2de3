"""Measuring how closely the simulator matches recorded real episodes."""
