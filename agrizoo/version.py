"""The version, kept in code because `torch.hub` runs the package without installing it."""

__version__ = "0.1.0"
