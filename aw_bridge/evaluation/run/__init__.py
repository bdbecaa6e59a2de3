"""The `run` command: scoring an agent on each task, with a gate, replay files and a JUnit report."""
