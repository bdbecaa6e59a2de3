"""What may go wrong on a call."""
