"""The `generate tasks` command: a model proposes tasks, and the simulator tries each one."""
