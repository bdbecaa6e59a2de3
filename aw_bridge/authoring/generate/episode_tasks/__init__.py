"""`generate tasks --from-episodes`: tasks made from what users asked for in real episodes."""
