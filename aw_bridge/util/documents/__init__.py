"""Files that people type, read so that every error can name its line."""
