"""Searching a small grammar for the Python code that agrees with a tool's recorded calls."""
