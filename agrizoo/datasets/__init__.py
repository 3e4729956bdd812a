"""Labelled sets as people have them: finding their parts, and reading their labels. It needs no torch."""
