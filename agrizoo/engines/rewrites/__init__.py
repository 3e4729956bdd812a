"""Rewrites that are applied to a network before conversion. Each computes the same function in other operations."""
