"""Putting the engine together from flags and files: choosing models, and opening worlds and stores."""
