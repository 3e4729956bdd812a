"""Super-resolution networks, which return the same bands at `scale` times the height and width."""
