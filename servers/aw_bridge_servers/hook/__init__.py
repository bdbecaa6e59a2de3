"""The hook, which runs inside the agent and sends its MCP and model traffic to its episode.

The code in this folder runs where aw-bridge is not installed, so it imports only the standard library. It decides
nothing either: it describes each server that the agent opens, and asks the run.
"""
