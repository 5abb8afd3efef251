"""Parameter sets for the next simulation."""
