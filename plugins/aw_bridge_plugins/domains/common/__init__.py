"""Code that several built-in domains share."""
