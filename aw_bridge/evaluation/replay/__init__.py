"""Replay files, and running an agent against one."""
