"""The protocols of Ulku 2024 and Ji & Yang 2025, each from a dataset to the paper's tables."""
