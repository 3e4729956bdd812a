"""Scores several models on the same images, with intervals and paired tests."""
