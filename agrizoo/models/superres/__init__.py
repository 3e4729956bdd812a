"""Super-resolution networks: N x C x H x W in, the same bands at `scale` times the size out."""
