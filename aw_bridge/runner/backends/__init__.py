"""What answers an agent's tool calls in a run: the simulator or the real servers."""
