"""What is known for certain in an episode: its file tree, and what each server remembers."""
