"""Synthetic field scenes, composed from labelled photos, for training a model that finds plants in any field."""
