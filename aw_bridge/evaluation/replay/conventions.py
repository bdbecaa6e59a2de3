"""Constants of replays.

They have their own module so that the command and the pytest plugin can import them cheaply.
"""

SUFFIX = ".replay.json"
DIVERGED = 3
"""The exit code of a replay in which the agent left the recording."""
