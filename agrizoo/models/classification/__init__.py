"""Classifiers, which map an N x C x H x W batch to N x K logits."""
