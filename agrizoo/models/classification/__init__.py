"""Classifiers: N x C x H x W in, logits N x K out."""
