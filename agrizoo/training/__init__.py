"""Training on labelled folders."""
