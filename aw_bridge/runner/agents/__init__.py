"""The ways to start an agent. To add one, implement `AgentLauncher` and choose it in `choice.py`."""
