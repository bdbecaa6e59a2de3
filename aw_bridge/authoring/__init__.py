"""Making worlds: cloning real servers, swapping and recording configs, learning from recordings, and generating."""
