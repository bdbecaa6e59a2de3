"""Whatever owns a port or a pipe."""
