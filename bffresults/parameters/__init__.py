"""What the columns mean: specs, constraints, priors and physical units."""
