"""How true the simulator is to recorded real episodes."""
