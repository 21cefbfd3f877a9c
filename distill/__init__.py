"""From a teacher's outputs to a packed student."""
