"""The records that an episode's log holds: steps, model calls and verdicts."""
