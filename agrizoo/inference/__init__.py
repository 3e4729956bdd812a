"""Predicting: one image, a large one in tiles, and folders of them."""
