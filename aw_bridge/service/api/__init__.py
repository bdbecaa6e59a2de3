"""The HTTP API by which any trainer creates, finishes, scores and fetches episodes."""
