"""What several built-in domains share."""
