"""Asking the world model: building its prompts, fitting them to its context, and caching its replies."""
