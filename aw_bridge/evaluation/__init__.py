"""Evaluating agents (`stress`, `replay`) and world models (`fidelity`, `bench`)."""
