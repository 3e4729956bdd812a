"""Exact rewrites of a network, made when it is converted. They compute the same function in quicker operations."""
