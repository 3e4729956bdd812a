"""Training and evaluation on labelled folders."""
