"""Comparing two runs: which tasks and faults got better or worse, beyond what chance explains."""
