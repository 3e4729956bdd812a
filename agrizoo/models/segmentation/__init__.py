"""Segmentation networks: N x C x H x W in, logits N x K x H x W out."""
