"""Segmentation networks, which map an N x C x H x W batch to N x K x H x W logits."""
