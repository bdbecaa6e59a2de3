"""The parts of aw-bridge that own a port or a pipe."""
