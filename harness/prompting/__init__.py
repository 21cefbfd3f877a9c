"""Templates, shots and programs."""
