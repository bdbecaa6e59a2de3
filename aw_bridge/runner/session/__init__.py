"""What the parts of a running episode share: its spec, the agent's session and clock, and the writer of its log."""
