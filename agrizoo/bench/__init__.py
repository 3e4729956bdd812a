"""Measures what a network costs: parameters, operations, speed and memory."""
