"""Passing an agent's calls to real servers, and keeping them as episodes."""
