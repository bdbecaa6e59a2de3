"""`generate tasks`: a model proposes tasks, and the simulator tries each."""
